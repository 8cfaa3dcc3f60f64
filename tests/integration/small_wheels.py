"""Wheels of a few lines that a real pip installs, and the outcome of testing them."""

import json
import zipfile


def pure_wheel(folder, name, version, files, requires=()):
    info = f"{name}-{version}.dist-info"
    needs = "".join(f"Requires-Dist: {each}\n" for each in requires)
    files = {
        **files,
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{needs}",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*files, f"{info}/RECORD"])
    with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as archive:
        for path, content in files.items():
            archive.writestr(path, content)


def checks_that(outcome, result):
    """The detail of each check with that outcome, from `test --json`."""
    assert result.returncode in (0, 1) and "checks" in result.stdout, result.stderr
    return {each["name"]: each["detail"] for each in json.loads(result.stdout)["checks"] if each["outcome"] == outcome}
