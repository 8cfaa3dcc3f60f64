"""The device's own error, and how the driver's status codes become errors."""

import torch

# CL_MEM_OBJECT_ALLOCATION_FAILURE, CL_OUT_OF_HOST_MEMORY
OUT_OF_MEMORY = (-4, -6)
_BUILD_FAILURE = -11


class FermiError(RuntimeError):
    """The card, its driver or CLBlast is missing, or refused something."""


def from_status(code: int, detail: str) -> RuntimeError:
    if code in OUT_OF_MEMORY:
        return torch.OutOfMemoryError(
            f"fermi is out of memory: the driver refused a buffer ({detail}). A display or another program may hold "
            "part of the card. Use a smaller batch, and set TORCH_FERMI_MEMORY_MB to what is free."
        )
    cause = "refused a kernel" if code == _BUILD_FAILURE else "failed, and may need the process restarted"
    return FermiError(f"The OpenCL driver {cause}: {detail}\nPlease report this with `python -m torch_fermi --check`.")
