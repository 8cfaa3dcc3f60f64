"""Pins the emulated machine that tests run on."""

from collections.abc import Sequence

from torchport.catalog import data
from torchport.catalog.buildable import debians_for, python_version, suite_of
from torchport.catalog.cpus import emulation_of, nearest
from torchport.catalog.targets import kept_by
from torchport.errors import DownloadError, InputError
from torchport.events import Note
from torchport.formats.versions import is_older, matches
from torchport.model.artifact import Artifact, Artifacts
from torchport.model.target import Target
from torchport.model.testbed import Testbed, Userland
from torchport.sources import conda
from torchport.sources.debian import DebianIndex
from torchport.sources.download import Downloader
from torchport.sources.mirrors import Mirrors
from torchport.sources.pip_settings import python_indexes
from torchport.sources.resolved import remembered
from torchport.sources.wheels import wheels_on
from torchport.system import host
from torchport.system.cache import Cache
from torchport.system.files import sha256_of

_MOST_CORES = 4


def make_testbed(
    target: Target, cache: Cache, mirrors: Mirrors, own_root: bool = False, with_debians: Sequence[str] = ()
) -> Testbed:
    with DebianIndex(cache, mirrors) as debian:
        return testbed_for(target, cache, debian, own_root, with_debians)


def testbed_for(
    target: Target, cache: Cache, debian: DebianIndex, own_root: bool = False, with_debians: Sequence[str] = ()
) -> Testbed:
    """With `own_root` it has no system, and `Machine.unpack` must be given the user's.

    `with_debians` are Python packages to add, where the Python is Debian's.
    """
    assert target.arch
    architecture, platform = data.architectures()[target.arch], data.platform()
    model = data.cpus().get(target.cpu.name or "")
    cpu = target.cpu.name if model and target.arch in model.modes else nearest(target.cpu, target.arch)
    if cpu is None or architecture.qemu is None:
        raise InputError(
            f"torchport cannot emulate the CPU {target.cpu.name or '(not named)'} as {target.arch}.",
            "Give the target a `board`, or probe the machine itself.",
        )
    root, python = ((), ()) if own_root else _bare_system(target, cache, debian, with_debians)
    # An image's own libraries need only suit its own kernel.
    other_sizes = () if own_root else platform.page_sizes.get(target.arch, ())
    page_sizes = tuple(sorted(filter(None, {*other_sizes, target.page_size})))
    emulators = [platform.emulator, *([platform.large_page_emulator] if max(page_sizes, default=0) > 4096 else [])]
    return Testbed(
        qemu=architecture.qemu,
        emulation=emulation_of(cpu, target.arch, min(target.cores or 2, _MOST_CORES), for_conda=bool(python)),
        root=root,
        python=python,
        wheels=_system_wheels(target, cache) if python else (),
        emulator=tuple(file for each in emulators for file in _for_the_host(each, debian)),
        sandbox=conda.resolve(cache, host.conda_platform(), platform.sandbox),
        userland=userland_of(target),
        keeps=tuple(kept_by(target)),
        page_size=target.page_size,
        page_sizes=page_sizes,
    )


def _for_the_host(wanted: data.FromDebian, debian: DebianIndex) -> Artifacts:
    suite = suite_of(data.systems()[wanted.system])
    return debian.resolve(suite, host.debian_architecture(), wanted.packages, alone=True)


def userland_of(target: Target) -> Userland:
    assert target.arch
    return Userland(target.arch, python_version(target), target.venv)


def _bare_system(
    target: Target, cache: Cache, debian: DebianIndex, packages: Sequence[str]
) -> tuple[Artifacts, Artifacts]:
    """The root and the Python: Debian's, or conda-forge's where only that has the target's version."""
    assert target.arch
    architecture, platform = data.architectures()[target.arch], data.platform()
    if target.has_musl:
        raise InputError("torchport has no system with musl to emulate.", "Give the target's own with --root PATH.")
    python, debians = python_version(target), debians_for(target)
    if architecture.conda and (own_glibc := _conda_system_like(target)):
        root = conda.resolve(cache, architecture.conda, own_glibc)
        return root, conda.resolve(cache, architecture.conda, [f"python {python}.*"])
    system = next((each for each in debians if each.python == python), None)
    if architecture.debian and system:
        kept = [platform.kept_package.format(name=name) for name in (*kept_by(target), *packages)]
        return debian.resolve(suite_of(system), architecture.debian, [*platform.test_root, *kept]), ()
    if architecture.debian and architecture.conda:
        system = next((each for each in debians if not is_older(each.glibc, target.glibc or "0")), debians[-1])
        root = debian.resolve(suite_of(system), architecture.debian, platform.test_root)
        return root, conda.resolve(cache, architecture.conda, [f"python {python}.*"])
    raise InputError(
        f"torchport has no Python {python} that runs on {target.arch}.",
        "Give your own image with --root PATH, or test on the machine itself with `test --on ssh://HOST`.",
    )


def _conda_system_like(target: Target) -> tuple[str, ...]:
    olders = [isa.older for isa in data.instruction_sets().values() if isa.older and isa.arch == target.arch]
    return next((each.conda_packages for each in olders if data.systems()[each.system].glibc == target.glibc), ())


def _system_wheels(target: Target, cache: Cache) -> Artifacts:
    """The very pip and packages that the target has, for a Python that comes without them."""
    kept = kept_by(target)
    others = data.platform().preinstalled.get(target.system or "", {}) if kept else {}
    wanted = {"pip": target.pip, **kept, **others}

    def ask() -> Artifacts:
        return tuple(_nearest_wheel(name, version, target, cache) for name, version in wanted.items())

    return remembered(cache, ["system wheels", target.arch, python_version(target), target.glibc, wanted], ask)


def _nearest_wheel(name: str, version: str | None, target: Target, cache: Cache) -> Artifact:
    downloader = Downloader(cache, Mirrors())
    offers = next(filter(None, (wheels_on(downloader.session, each, name, target) for each in python_indexes())), [])
    exact = [offer for offer in offers if not version or matches(str(offer[0]), f"=={version}.*")]
    newer = [offer for offer in reversed(offers) if is_older(version, str(offer[0]))]
    if not exact and not newer:
        raise DownloadError(f"The Python index has no wheel of {name} for the target.", "Check PIP_INDEX_URL.")
    found, file = (exact or newer)[0]
    if not exact:
        cache.listener(Note(f"There is no wheel of {name} {version} for the target, so the tests have {found}."))
    return Artifact("pypi", f"{name}/{file.filename}", file.sha256 or sha256_of(downloader.linked(file)))
