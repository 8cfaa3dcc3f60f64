"""Writes a folder as a wheel, with the same bytes for the same files."""

import base64
import csv
import hashlib
import io
import os
import re
import zipfile
from pathlib import Path

from packaging.utils import canonicalize_name

from torchport.model.recipe import Recipe
from torchport.system.files import files_under


def stem_of(name: str, version: str) -> str:
    """How the names of a wheel and of its .dist-info and .data folders begin."""
    return f"{canonicalize_name(name).replace('-', '_')}-{version}"


def write_wheel(site: Path, licences: Path, recipe: Recipe, tag: str, folder: Path) -> Path:
    stem = stem_of(recipe.name, recipe.version)
    info = f"{stem}.dist-info"
    licence_names = [str(path.relative_to(licences)) for path in files_under(licences)]
    rows = []
    path = folder / f"{stem}-{tag}.whl"
    with zipfile.ZipFile(path, "w") as archive:

        def add(name: str, data: bytes, executable: bool = False) -> None:
            entry = zipfile.ZipInfo(name)
            entry.external_attr = (0o100755 if executable else 0o100644) << 16
            archive.writestr(entry, data, zipfile.ZIP_DEFLATED)
            digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
            rows.append((name, f"sha256={digest}", str(len(data))))

        for file in files_under(site):
            add(str(file.relative_to(site)), file.read_bytes(), os.access(file, os.X_OK))
        for name in licence_names:
            add(f"{info}/licenses/{name}", (licences / name).read_bytes())
        for name, text in _metadata(recipe, tag, licence_names).items():
            add(f"{info}/{name}", text.encode())
        record = io.StringIO()
        csv.writer(record, lineterminator="\n").writerows([*rows, (f"{info}/RECORD", "", "")])
        add(f"{info}/RECORD", record.getvalue().encode())
    return path


def _metadata(recipe: Recipe, tag: str, licence_names: list[str]) -> dict[str, str]:
    assert recipe.wheel
    extras = dict.fromkeys(re.findall(r'\bextra == "([^"]+)"', " ".join(recipe.wheel.requires)))
    fields = [
        ("Metadata-Version", "2.4"),
        ("Name", recipe.name),
        ("Version", recipe.version),
        ("Summary", recipe.wheel.summary),
        ("License", recipe.wheel.licence),
        *(("License-File", name) for name in licence_names),
        *([("Requires-Python", recipe.python)] if recipe.python else []),
        *(("Requires-Dist", requirement) for requirement in recipe.wheel.requires),
        *(("Provides-Extra", name) for name in extras),
    ]
    files = {
        "METADATA": "".join(f"{key}: {value}\n" for key, value in fields),
        "WHEEL": f"Wheel-Version: 1.0\nGenerator: torchport\nRoot-Is-Purelib: false\nTag: {tag}\n",
    }
    if recipe.wheel.entry_points:
        files["entry_points.txt"] = "\n".join(
            f"[{group}]\n" + "".join(f"{name} = {target}\n" for name, target in entries.items())
            for group, entries in recipe.wheel.entry_points.items()
        )
    return files
