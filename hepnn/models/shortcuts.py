"""The calls into torch that aren't public. benchmarks/shortcuts.py times what each one gains,
and tests/test_shortcuts.py holds each to the public way."""

import torch
from torch import Tensor, nn

SMALL = 1_000_000  # multiplications; below this, oneDNN's call costs more than it saves
_ONEDNN = torch.backends.mkldnn.is_available() and (  # type: ignore[no-untyped-call]
    torch.backends.cpu.get_cpu_capability() == "AVX512"
)


def cpu_has_bfloat16() -> bool:
    return bool(torch.cpu._is_avx512_bf16_supported())


def _by_onednn(a: Tensor, b: Tensor) -> bool:
    (rows, inner), columns = a.shape, b.shape[1]
    return (
        rows * inner * columns >= SMALL and min(rows, inner, columns) >= 8 and _ONEDNN and a.is_cpu
    )


def _onednn(a: Tensor, b: Tensor, then: str, bias: Tensor | None = None) -> Tensor:
    if not (b.is_contiguous() or b.T.is_contiguous()):  # its kernel for those is 100 times slower
        b = b.contiguous()
    result: Tensor = torch.ops.mkldnn._linear_pointwise(a, b.T, bias, then, [], "")
    return result


def product(a: Tensor, b: Tensor, space: Tensor | None = None) -> Tensor:
    """a @ b, without gradients, perhaps in `space`. torch sends float32 to MKL, which on AMD's
    processors runs at half the speed of oneDNN."""
    if _by_onednn(a, b) and a.dtype == torch.float32:
        return _onednn(a, b, "none")
    return torch.mm(a, b, out=space)


def rectified_product(a: Tensor, b: Tensor, space: Tensor) -> Tensor:
    if _by_onednn(a, b) and (a.dtype == torch.float32 or cpu_has_bfloat16()):
        return _onednn(a, b, "relu")
    return torch.mm(a, b, out=space).relu_()


def is_scoring(x: Tensor) -> bool:
    """On the CPU, and neither in training nor in an export."""
    return torch.is_inference_mode_enabled() and not torch.compiler.is_compiling() and x.is_cpu


def scoring_fast(x: Tensor, weight: Tensor) -> bool:
    """Whether `linear` may take x @ weight."""
    return is_scoring(x) and x.dtype == torch.float32 and _by_onednn(x.flatten(0, -2), weight)


def linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """x @ weight + bias."""
    return _onednn(x, weight, "none", bias)


class Linear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        if scoring_fast(input, self.weight.T):
            return linear(input, self.weight.T, self.bias)
        return super().forward(input)
