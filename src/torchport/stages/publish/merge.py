"""Adds a build to a site's manifest, and loses nothing that was there."""

from torchport.errors import InputError
from torchport.model.site import Site, SiteBuild


def with_build(site: Site, new: SiteBuild) -> Site:
    known = {wheel.file: wheel.sha256 for old in site.builds if old.index == new.index for wheel in old.wheels}
    for wheel in new.wheels:
        if known.setdefault(wheel.file, wheel.sha256) != wheel.sha256:
            raise InputError(
                f"{new.target} already has a {wheel.file} with different bytes, and a published file never changes.",
                "Nothing was published. Publish this build to another site, or give that package a new version.",
            )
    if new in site.builds or any(_covers(old, new) and not _covers(new, old) for old in site.builds):
        return site
    return Site(builds=(*(old for old in site.builds if not _covers(new, old)), new))


def _covers(build: SiteBuild, other: SiteBuild) -> bool:
    """Whether `build` has all the wheels of `other`, and evidence that is as good."""
    return (
        (build.index, build.target, build.cpu) == (other.index, other.target, other.cpu)
        and {wheel.file for wheel in build.wheels} >= {wheel.file for wheel in other.wheels}
        and (build.tests is not None or other.tests is None)
    )
