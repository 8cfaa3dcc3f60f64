"""Installs what the audited wheels need, as pip would on the target."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from torchport.catalog.releases import facts, holds
from torchport.errors import DownloadError
from torchport.formats.versions import is_older, minor
from torchport.model.machine import Emulation
from torchport.model.target import Target
from torchport.sources.download import Downloader
from torchport.sources.pip_settings import python_indexes
from torchport.sources.wheels import NoWheel, collect, wheels_on
from torchport.stages.audit.contents import Package, unpack_package
from torchport.stages.audit.static import Binaries


@dataclass
class Dependencies:
    installed: list[Package] = field(default_factory=list)
    absent: dict[str, str] = field(default_factory=dict)
    """Each with the reason."""
    debians_numpy_would_run: bool = True

    @property
    def wants_debians_numpy(self) -> bool:
        """The Python index has NumPy for few architectures, and Debian has it for all."""
        return "numpy" in self.absent and self.debians_numpy_would_run


def add_dependencies(
    packages: Sequence[Package],
    binaries: Binaries,
    site: Path,
    target: Target,
    emulation: Emulation,
    downloader: Downloader,
    *,
    has_numpy: bool,
    accept_nvidia_licence: bool,
) -> Dependencies:
    """`has_numpy` says that the emulated system has the target's own."""
    # Only torch.compile on a GPU imports Triton.
    given = {"triton", *(each.name for each in packages), *(["numpy"] if has_numpy else [])}
    wanted = [each for package in packages for each in package.requirements_on(target) if not each.url]
    found = Dependencies()
    needs_any_torch = any(each.name == "torch" and not str(each.specifier).startswith("==") for each in wanted)
    if needs_any_torch and "torch" not in given:
        found.absent["torch"] = "give the target's torch wheel beside it"
    # Their crash would hide what the audited wheel does.
    if target.arch == "x86_64" and "pni" not in emulation.cpuinfo.split() and "numpy" not in given:
        found.absent |= {"numpy": "its wheels need SSE3"} if _uses_numpy(packages, binaries) else {}
        # Debian's needs it too, from the release that has Python 3.11.
        found.debians_numpy_would_run = is_older(target.python, "3.11")

    def skip(name: str) -> bool:
        if name not in given and name.startswith(("nvidia-", "cuda-")) and not accept_nvidia_licence:
            found.absent["NVIDIA's libraries"] = "add --accept-nvidia-licence to download them"
            return True
        return name in given or name in found.absent

    try:
        if not skip("numpy") and _uses_numpy(packages, binaries):
            wanted = [*_numpy_limits(packages, binaries, wanted, target, downloader), *wanted]
        while True:
            try:
                wheels = collect([str(each) for each in wanted], python_indexes(), target, downloader, skip=skip)
                break
            except NoWheel as error:
                found.absent[error.project] = "no index has a wheel of it for the target"
    except DownloadError as error:
        return Dependencies(absent={"what it requires": str(error).replace("\n", " ")})
    found.installed = [unpack_package(wheel, site, whole=True) for wheel in wheels]
    return found


def _uses_numpy(packages: Sequence[Package], binaries: Binaries) -> bool:
    """Many wheels import it without saying so."""
    compiled = any(binary.uses_numpy for each in binaries.values() for binary in each)
    return compiled or any(package.mentions("numpy") for package in packages)


def _numpy_limits(
    packages: Sequence[Package], binaries: Binaries, wanted: list[Requirement], target: Target, downloader: Downloader
) -> list[Requirement]:
    """The target's own version if pip would keep it, and else one that `plan` would choose."""
    limits = [each.specifier for each in wanted if canonicalize_name(each.name) == "numpy"]
    if target.numpy and all(target.numpy in each for each in limits):
        offers = [str(each) for each, _ in wheels_on(downloader.session, python_indexes()[0], "numpy", target)]
        alike = [each for each in offers if minor(each) == minor(target.numpy)]
        if alike:
            return [Requirement(f"numpy=={target.numpy if target.numpy in alike else alike[0]}")]
    torch = next((each.version for each in packages if each.name == "torch"), None)
    pins = [pin.requirement for pin in facts().pins if holds(pin.when, target, torch and torch.partition("+")[0])]
    # The findings already say to install it so.
    if any(finding.code == "numpy-too-new" for each in binaries.values() for one in each for finding in one.findings):
        pins.append("numpy<2")
    return [Requirement("numpy" + ",".join(each.removeprefix("numpy") for each in pins if each.startswith("numpy")))]
