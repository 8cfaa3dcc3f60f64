"""Logs the CPU's calls to chosen operators, in order, as a list that `route` takes back."""

from . import _signatures

__all__ = ["add", "clear", "json"]

_chosen: set[str] = set()
_calls: list[tuple[str, bool]] = []


def add(signature: str) -> None:
    _chosen.add(_signatures.operator_named(signature))


def clear() -> None:
    """Forgets the chosen operators and their calls."""
    _chosen.clear()
    _calls.clear()


def json() -> str:
    return _signatures.as_json(_calls)


def _note(name: str, is_offloaded: bool) -> None:
    if name in _chosen:
        _calls.append((name, is_offloaded))
