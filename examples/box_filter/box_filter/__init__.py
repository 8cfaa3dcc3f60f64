"""`blur` is also the operator `torch.ops.box_filter.blur`, which TorchScript can call."""

import torch  # noqa: F401 (the compiled module needs it loaded)

from box_filter._C import blur, blur_node_count

__all__ = ["blur", "blur_node_count"]
