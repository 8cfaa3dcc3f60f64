"""Which CUDA to build with, for a target's GPUs, driver and glibc."""

from packaging.utils import parse_wheel_filename

from torchport.catalog import data
from torchport.catalog.drivers import first_branch_for, is_too_old, last_branch_for
from torchport.catalog.releases import facts
from torchport.errors import InputError
from torchport.formats.versions import is_older, numbers
from torchport.model.cuda import CudaRelease
from torchport.model.target import Target

_ASK_PLAN = "`torchport plan` says what else would work."


def capabilities_of(target: Target) -> tuple[str, ...]:
    return tuple(sorted({gpu.capability for gpu in target.gpus}, key=numbers))


def cuda_for(target: Target) -> CudaRelease | None:
    """The newest that works, or None for a target with no GPU. Raises the reason if none does."""
    if not (gpus := capabilities_of(target)):
        return None
    if target.arch != "x86_64":
        raise InputError(f"torchport builds with CUDA only for x86_64, not for {target.arch}.", _ASK_PLAN)
    releases = [each for each in data.cuda_releases() if set(gpus) <= set(each.gpus)]
    if not releases:
        known = sorted({gpu for each in data.cuda_releases() for gpu in each.gpus}, key=numbers)
        raise InputError(
            f"torchport has no CUDA that compiles for compute capability {' and '.join(gpus)}.",
            f"It can build for {', '.join(known)}. {_ASK_PLAN}",
        )
    _check_driver(gpus, target.driver)
    driver = target.driver or last_branch_for(gpus[0])
    for release in releases:
        if not is_too_old(driver, driver_for(release)) and not is_older(target.glibc, release.glibc):
            return release
    if is_older(target.glibc, release.glibc):
        raise InputError(f"CUDA {release.version} needs glibc {release.glibc}, not {target.glibc}.", _ASK_PLAN)
    raise InputError(
        f"CUDA {release.version} needs driver {driver_for(release)}, and the target has {driver}.",
        f"Install driver {last_branch_for(gpus[0]) or driver_for(release)}.",
    )


def _check_driver(gpus: tuple[str, ...], driver: str | None) -> None:
    """`gpus` has the oldest first."""
    first, last = first_branch_for(gpus[-1]), last_branch_for(gpus[0])
    if is_older(last, first):
        raise InputError(
            f"No driver serves both {gpus[0]}, whose last is {last}, and {gpus[-1]}, whose first is {first}.",
            "Build for one of them.",
        )
    if driver and is_older(last, driver.partition(".")[0]):
        raise InputError(f"Driver {driver} does not serve compute capability {gpus[0]}.", f"Install driver {last}.")
    if is_too_old(driver, first):
        raise InputError(
            f"Driver {driver} is older than GPUs of compute capability {gpus[-1]}.", f"Install driver {first} or later."
        )


def driver_for(release: CudaRelease) -> str:
    """The oldest that runs its machine code."""
    return facts().toolkits[release.version].driver


def nvidia_requirements(release: CudaRelease) -> tuple[str, ...]:
    """Exact, since a later version may have dropped the GPU."""
    return tuple("{}=={}".format(*parse_wheel_filename(wheel.filename)) for wheel in release.wheels)
