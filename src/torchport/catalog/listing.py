"""The catalog as `targets` shows it."""

from torchport.catalog import data


def listing() -> dict[str, list[dict[str, object]]]:
    return {
        "boards": [
            {
                "name": name,
                "title": board.title,
                "cpu": board.cpu,
                "architectures": list(data.cpus()[board.cpu].modes),
                "proven": board.proven,
            }
            for name, board in data.boards().items()
        ],
        "systems": [
            {
                "name": name,
                "title": system.title,
                "glibc": system.glibc,
                "python": system.python,
                "proven": system.proven,
            }
            for name, system in data.systems().items()
        ],
    }
