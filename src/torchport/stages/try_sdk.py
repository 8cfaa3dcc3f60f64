"""Builds and runs an SDK's example, by the commands that its user would type."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from torchport.cross.sdk_toolchain import bring_toolchain
from torchport.events import Step
from torchport.formats.archives import unpack
from torchport.formats.records import from_stored, read_json
from torchport.model.report import CheckResult
from torchport.model.sdk import SDK_NAME, Sdk
from torchport.sources.download import Downloader
from torchport.system import process

_STEPS = {"configure": ["cmake"], "compile": ["cmake", "--build"], "run": ["ctest"]}
_LIMIT_S = 1800


def try_example(archive: Path, downloader: Downloader) -> Iterator[CheckResult]:
    cache = downloader.cache
    cache.listener(Step("Building and running the SDK's example"))
    with tempfile.TemporaryDirectory(prefix="with a space ", dir=cache.scratch()) as scratch:
        unpack(archive, Path(scratch))
        (record,) = Path(scratch).glob(f"*/{SDK_NAME}")
        tools = bring_toolchain(from_stored(read_json(record), Sdk, record), downloader) / "tools/bin"
        for name, (program, *words) in _STEPS.items():
            finished = process.run(
                [tools / program, *words, "--preset", "default"],
                env={"TORCHPORT_CACHE": str(cache.root), "TMPDIR": scratch},
                cwd=record.parent / "example",
                timeout_s=_LIMIT_S,
            )
            if finished.status:
                yield CheckResult(f"sdk.{name}", "failed", finished.output[-1500:])
                return
            yield CheckResult(f"sdk.{name}", "passed")
