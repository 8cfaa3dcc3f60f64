"""What comes before the long compile: its cost, its downloads, and whether the toolchain's output runs."""

import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from torchport.binary.elf import is_private, needed_by
from torchport.compiling.cuda import is_downloaded, toolkit_key
from torchport.compiling.toolchain import Toolchain
from torchport.compiling.workspace import Workspace
from torchport.errors import BuildError
from torchport.repositories.store import Store
from torchport.resolve.builds.cuda import LockedCuda, driver_for
from torchport.resolve.builds.estimate import Estimate, estimate
from torchport.resolve.builds.lock import Lock, LockedRecipe
from torchport.system import process
from torchport.system.files import copy_file
from torchport.testing.machine import ON_TARGET, Machine
from torchport.testing.suites import CheckResult


def fetch(lock: Lock, store: Store, test_system: bool = True) -> None:
    """Leaves out the lock's own `test_system` if asked to, unless an SDK's example has to run in it."""
    # Sources first: they are the likeliest to have gone.
    for source in (each for locked in lock.recipes for each in locked.recipe.sources):
        store.fetch(source.places)
    testbed = lock.testbed
    groups = [lock.wheels, lock.sysroot, lock.python.headers, lock.tools, lock.sdk.host_packages if lock.sdk else ()]
    groups += [testbed.emulator, testbed.sandbox]
    groups += [testbed.root, testbed.python, testbed.wheels] if test_system or lock.sdk else []
    groups += [lock.cuda.host_compiler, lock.cuda.nvidia_files] if lock.cuda else []
    groups += [packages for locked in lock.recipes for packages in (locked.system_packages, locked.host_packages)]
    store.fetch_all([artifact for artifacts in groups for artifact in artifacts])


def estimate_for(workspace: Workspace, pending: Sequence[LockedRecipe], jobs: int | None) -> Estimate:
    # One that was finished and is pending again has changed, by an unknown amount.
    begun = workspace.headway.of([each.recipe for each in pending if workspace.is_begun(each)])
    figures = estimate(
        [each.recipe for each in pending], jobs, {name: part for name, part in begun.items() if part < 1}
    )
    return with_nvidias_share(figures, workspace)


def with_nvidias_share(figures: Estimate, workspace: Workspace) -> Estimate:
    if not (cuda := workspace.lock.cuda):
        return figures
    download_mb = 0 if is_downloaded(cuda, workspace.store) else cuda.release.download_mb
    toolkit_mb = 0 if workspace.store.has("cuda", toolkit_key(cuda)) else cuda.release.disk_mb
    # Its wheels are also delivered, and unpacked for the audit or the tests.
    copies_mb = cuda.release.download_mb + cuda.release.disk_mb if figures.seconds else 0
    disk_mb = figures.disk_mb + download_mb + toolkit_mb + copies_mb
    return replace(figures, disk_mb=disk_mb, nvidia_download_mb=download_mb)


def describe_cuda(cuda: LockedCuda) -> str:
    release = cuda.release
    return (
        f"Using CUDA {release.version}, GCC {release.gcc} and cuDNN {release.cudnn} for compute capability "
        f"{' and '.join(cuda.gpus)}. The result needs driver {driver_for(release)} or later."
    )


def describe(figures: Estimate, resumes: bool) -> str:
    download = f"{figures.nvidia_download_mb / 1024:.1f} GB of NVIDIA's to download, "
    return (
        f"Estimate for {figures.jobs} jobs: {download if figures.nvidia_download_mb else ''}"
        f"{max(1, round(figures.seconds / 60))} minutes of compiling, "
        f"up to {figures.memory_mb / 1024:.1f} GB of memory and {figures.disk_mb / 1024:.1f} GB of disk."
        f"{' That allows for what an earlier build has done.' if resumes else ''}"
    )


def disk_still_needed(workspace: Workspace, pending: Sequence[LockedRecipe]) -> int:
    """A build that resumes has taken some of its space already."""
    unstarted = estimate([locked.recipe for locked in pending if not workspace.is_begun(locked)], 1)
    return with_nvidias_share(
        replace(estimate([each.recipe for each in pending], 1), disk_mb=unstarted.disk_mb), workspace
    ).disk_mb


def check_disk(folder: Path, needed_mb: int) -> None:
    free_mb = shutil.disk_usage(folder).free >> 20
    if free_mb < needed_mb:
        raise BuildError(
            f"The disk is too full: {folder} has {free_mb} MB free, and this build needs about {needed_mb} MB.",
            "Free some space (see `torchport cache`), or set TORCHPORT_CACHE to a larger disk.",
        )


def try_toolchain(toolchain: Toolchain, machine: Machine) -> CheckResult:
    with tempfile.TemporaryDirectory(dir=machine.scratch) as name:
        work = Path(name)
        process.output_of([*toolchain.compiler("clang", work), "-O2", "-c", ON_TARGET / "canary.c"], cwd=work)
        words = ["-O2", "-pthread", "-Wl,-rpath,$ORIGIN", str(ON_TARGET / "canary.cpp"), "canary.o", "-o", "canary"]
        process.output_of([*toolchain.compiler("clang++", work), *words], cwd=work)
        for library in filter(is_private, needed_by(work / "canary")):
            copy_file(toolchain.library_folders(toolchain.sysroot)[0] / library, work / library)
        finished = machine.run([*machine.qemu, work / "canary"], reads=[work], timeout_s=120)
    detail = f"it ended with status {finished.status}: {finished.output[-300:]}" if finished.status else ""
    return CheckResult("canary.compiled_program", "failed" if detail else "passed", detail)
