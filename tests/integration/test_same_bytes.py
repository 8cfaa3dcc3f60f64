"""One lock gives the same wheels anywhere."""

import shutil
from pathlib import Path

from helpers import torchport


def test_from_another_cache_user_time_zone_and_umask(tiny, tmp_path, namespaces):
    cache = tmp_path / "a/longer/path/to/another/cache"
    cache.mkdir(parents=True)
    # Only the inputs are shared: no object, no prefix and no compiler cache.
    (cache / "downloads").symlink_to(Path(tiny.env["TORCHPORT_CACHE"], "downloads"))
    other_user = ["unshare", "--user", "--map-user=4321", "--map-group=4321"] if namespaces else []
    result = torchport(
        *("build", "--lock", tiny.out / "torchport.lock", "--out", tmp_path / "again", "--jobs", "1"),
        env={**tiny.env, "TORCHPORT_CACHE": cache, "TZ": "Pacific/Chatham", "USER": "other", "HOME": tmp_path},
        prefix=[*other_user, "sh", "-c", 'umask 077 && exec "$@"', "sh"],
    )
    shutil.rmtree(cache)
    assert result.returncode == 0 and "Compiling torch" in result.stderr, result.stderr
    first, second = (
        {path.name: path.read_bytes() for path in out.glob("*.whl")} for out in (tiny.out, tmp_path / "again")
    )
    assert len(first) == 3 and [name for name in first if first[name] != second[name]] == []
