"""What a wheel's requirements come to on a target."""

from packaging.requirements import Requirement

from torchport.formats.versions import minor
from torchport.model.target import Target


def applies(requirement: Requirement, target: Target, extra: str = "") -> bool:
    environment = {
        "sys_platform": "linux",
        "platform_system": "Linux",
        "os_name": "posix",
        "platform_machine": target.arch or "",
        "python_version": minor(target.python or ""),
        "python_full_version": full_python(target),
        "extra": extra,
        "implementation_name": "cpython",
        "platform_python_implementation": "CPython",
    }
    return requirement.marker is None or requirement.marker.evaluate(environment)


def full_python(target: Target) -> str:
    """With no patch number, take a late one, as systems have."""
    python = target.python or ""
    return python if python.count(".") == 2 else f"{python}.9"
