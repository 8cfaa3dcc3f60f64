"""What `publish` stores about a site. docs/publishing.md explains each key."""

import re
from dataclasses import dataclass

from packaging.specifiers import SpecifierSet
from packaging.utils import parse_wheel_filename

MANIFEST_NAME = "torchport-site.json"
# A site does not know its address, so its stored commands have these in its place.
SITE_URL, SITE_HOST = "SITE_URL", "SITE_HOST"


@dataclass(frozen=True)
class SiteWheel:
    file: str
    sha256: str
    size: int
    compiled: bool
    """False for a dependency that the build only downloaded."""
    bundled: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[A-Za-z0-9][\w.+!-]{,200}", self.file, re.ASCII):
            raise ValueError(f"{self.file!r} is not the name of a wheel")
        parse_wheel_filename(self.file)
        if not re.fullmatch("[0-9a-f]{64}", self.sha256):
            raise ValueError("sha256 must be 64 hexadecimal digits")

    @property
    def project(self) -> str:
        return parse_wheel_filename(self.file)[0]

    @property
    def version(self) -> str:
        return str(parse_wheel_filename(self.file)[1])

    @property
    def path(self) -> str:
        """Within its index."""
        return f"{self.project}/{self.file}"


@dataclass(frozen=True, kw_only=True)
class Needs:
    """What a machine must have to run a build."""

    arch: str
    cpu_features: tuple[str, ...]
    glibc: str
    libstdcxx: str
    python: str
    numpy: str | None = None
    """The NumPys that it can use, where it does not install its own."""

    def __post_init__(self) -> None:
        SpecifierSet(self.numpy or "")


@dataclass(frozen=True, kw_only=True)
class Tested:
    ran_on: str
    isolated: bool
    passed: int
    skipped: dict[str, str]
    """Why, for each check's name. A build with a failed check is not published."""


@dataclass(frozen=True, kw_only=True)
class StandIn:
    """What was tested in place of wheels that could not be run."""

    reason: str
    python: str
    same_libraries: tuple[str, ...]
    tests: Tested


@dataclass(frozen=True)
class Changes:
    """How one package differs from its upstream release."""

    patches: dict[str, str]
    """The first paragraph of each, by name."""
    edited: tuple[str, ...]
    compiled_out: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class SiteBuild:
    """One folder of `build`."""

    index: str
    """The site's folder that holds its PEP 503 index."""
    target: str
    cpu: str | None
    needs: Needs
    install: tuple[str, ...]
    command: str = ""
    wheels: tuple[SiteWheel, ...]
    tests: Tested | None = None
    """None if it was built and not run."""
    stand_in: StandIn | None = None
    changes: dict[str, Changes]

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[a-z0-9][a-z0-9._-]{,200}", self.index):
            raise ValueError(f"{self.index!r} is not the name of an index")
        if not self.install:
            raise ValueError("`install` names no package")
        if missing := [name for name in self.install if name not in self.versions]:
            raise ValueError(f"`install` names {missing[0]}, of which there is no wheel")

    @property
    def versions(self) -> dict[str, str]:
        return {wheel.project: wheel.version for wheel in self.wheels}

    @property
    def title(self) -> str:
        return f"{self.install[0]} {self.versions[self.install[0]]}"


@dataclass(frozen=True, kw_only=True)
class Site:
    format_version: int = 1
    builds: tuple[SiteBuild, ...]
    """In the order of publishing."""
    is_index: bool = False
    """True in the copy that each index has, which lists only that index's builds."""


@dataclass(frozen=True, kw_only=True)
class Published:
    page: str
    builds: tuple[SiteBuild, ...]
    """Those of the folders that were given."""
    added: tuple[str, ...]
    """The wheels that the site did not have, by their paths in it."""
