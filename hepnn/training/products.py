"""Matrix products by the faster of torch's two CPU libraries."""

import torch
from torch import Tensor

SMALL = 1_000_000  # multiplications; below this, oneDNN's call costs more than it saves
_ONEDNN = torch.backends.mkldnn.is_available() and (  # type: ignore[no-untyped-call]
    torch.backends.cpu.get_cpu_capability() == "AVX512"
)


def product(a: Tensor, b: Tensor, out: Tensor | None = None) -> Tensor:
    """a @ b, without gradients. torch sends float32 to MKL, which on AMD's processors runs at half
    the speed of oneDNN."""
    (rows, inner), columns = a.shape, b.shape[1]
    small = rows * inner * columns < SMALL or min(rows, inner, columns) < 8
    if small or not (_ONEDNN and a.is_cpu and a.dtype == torch.float32):
        return torch.mm(a, b, out=out)
    result: Tensor = torch.ops.mkldnn._linear_pointwise(a, b.T, None, "none", [], "")
    return result if out is None else out.copy_(result)
