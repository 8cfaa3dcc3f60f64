"""Keeps each index's answer, so that a warm cache gives the same lock with no network."""

import json
from collections.abc import Callable

from torchport.formats.records import from_plain, read_json, to_plain
from torchport.model.artifact import Artifacts
from torchport.system.cache import Cache
from torchport.system.files import key_of, write_if_changed


def remembered(cache: Cache, question: object, ask: Callable[[], Artifacts]) -> Artifacts:
    key = key_of(question)
    path = cache.root / "resolved" / f"{key}.json"
    with cache.lock("resolved", key):
        if not path.exists():
            write_if_changed(path, json.dumps([to_plain(artifact) for artifact in ask()]))
    return from_plain(read_json(path), Artifacts, path)
