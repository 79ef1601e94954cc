"""Linear layers in 8-bit integers on x86 CPUs, through oneDNN. They need no calibration images."""

import functools

import torch
from torch import Tensor

from tailwise.core.progress import log

_SIGNED_ZERO = 128
_GELU_ZERO, _GELU_FLOOR = 16, 0.17  # GELU's output is never under -0.17, so most codes go to the positive side
_STANDARD_STEP = 4.5 / 127  # standardised and rotated inputs are close to normal: 4.5 deviations hold them


@functools.cache
def int8_available() -> bool:
    """The operators are private to torch and may change, so they are tried once, against floating point."""
    if not torch.backends.cpu.get_cpu_capability().startswith("AVX"):
        return False
    weight, x = torch.randn(2, 16, 16, generator=torch.Generator().manual_seed(0))
    expected = Linear(weight, weight[0]).of_standardised(x, 1e-6)
    try:
        found = Int8Linear(weight, weight[0]).of_standardised(x, 1e-6)
    except (AttributeError, RuntimeError, TypeError) as error:
        log.warning("This PyTorch cannot multiply 8-bit integers (%s), so the slower floating point is used.", error)
        return False
    return bool((found - expected).norm() < 0.1 * expected.norm())


class Linear:
    """The two ways in which a transformer block applies a matrix, in floating point."""

    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        self.weight, self.bias = weight, bias

    def of_standardised(self, x: Tensor, eps: float) -> Tensor:
        return torch.nn.functional.linear(torch.layer_norm(x, x.shape[-1:], eps=eps), self.weight, self.bias)

    def add_to(self, residual: Tensor, x: Tensor, after_gelu: bool = False) -> Tensor:
        """residual + layer(x). May overwrite both."""
        return residual.add_(torch.nn.functional.linear(x, self.weight, self.bias))


class Int8Linear(Linear):
    """Weights have a scale for each output and inputs one for each token, so no image affects another."""

    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        self.bias = bias
        # Without VNNI instructions, neighbouring products are summed in 16 bits: two codes may add up to 128 at most.
        pairs = weight.unflatten(1, (-1, 2)).sum(2)
        self.steps = weight.abs().amax(1).maximum(pairs.abs().amax(1)).clamp(min=1e-12) / 127
        self.zeros = torch.zeros(len(weight), dtype=torch.long)
        self.gain = torch.full(weight.shape[1:], 1 / _STANDARD_STEP)
        self.shift = torch.full(weight.shape[1:], _SIGNED_ZERO + 0.5)  # the half turns truncation into rounding
        self._pack((weight / self.steps[:, None]).round().to(torch.int8))

    def of_standardised(self, x: Tensor, eps: float) -> Tensor:
        codes = torch.layer_norm(x, x.shape[-1:], self.gain, self.shift, eps).clamp_(0, 255).to(torch.uint8)
        return self._multiply(codes, _STANDARD_STEP, _SIGNED_ZERO, self.bias)

    def add_to(self, residual: Tensor, x: Tensor, after_gelu: bool = False) -> Tensor:
        if after_gelu:
            zero = _GELU_ZERO
            step = x.amax(-1, keepdim=True).div_(255 - zero).clamp_(min=_GELU_FLOOR / zero)
        else:
            zero = _SIGNED_ZERO
            step = x.abs().amax(-1, keepdim=True).div_(255 - zero).clamp_(min=1e-12)
        codes = torch.addcmul(x.new_full((), zero + 0.5), x, 1 / step, out=x).to(torch.uint8)
        return residual.addcmul_(self._multiply(codes, 1.0, zero, None), step).add_(self.bias)

    def _pack(self, codes: Tensor) -> None:
        self.weight = torch.ops.onednn.qlinear_prepack(codes, None)

    def _multiply(self, codes: Tensor, step: float, zero: int, bias: Tensor | None) -> Tensor:
        return torch.ops.onednn.qlinear_pointwise(
            codes, step, zero, self.weight, self.steps, self.zeros, bias, 1.0, 0, torch.float32, "none", [], ""
        )
