"""Quicker ways to compute some operations, and their gradients for the input, on a CPU."""

import math
from abc import ABC, abstractmethod
from functools import cache
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

Pair = tuple[int, int]

LEAST_PRODUCT = 4e6
"""Multiplications in one call of a layer. With fewer, calling oneDNN directly saves no time."""

LEAST_WEIGHTS = 2e5
"""Weights in a convolution. With fewer, PyTorch's copy of them in each call takes little time."""

AVX512 = torch.backends.cpu.get_cpu_capability() == "AVX512"
"""On AMD's CPUs, oneDNN uses these instructions and MKL does not. Without them MKL is quicker."""

_ONEDNN: Any = torch.ops.mkldnn
_NO_ACTIVATION: Any = "none", [], ""  # oneDNN's ReLU is no quicker, and turns NaN into zero


def attention(query: Tensor, key: Tensor, value: Tensor, scale: float | None = None) -> Tensor:
    """Attention as plain matrix products: the fused kernel's backward pass ignores bfloat16."""
    return (query * (scale or query.shape[-1] ** -0.5) @ key.mT).softmax(-1) @ value


def spatial_mean(x: Tensor) -> Tensor:
    """The mean of each channel. The gradient of ``mean`` would not be laid out channels last."""
    return x.sum((2, 3), keepdim=True) / (x.shape[2] * x.shape[3])


class Kernel(ABC):
    """A linear layer or a convolution whose weights are fixed, so only its input has a gradient."""

    def __call__(self, x: Tensor) -> Tensor:
        return _Through.apply(x, self) if x.requires_grad else self.output(x)

    @abstractmethod
    def output(self, x: Tensor) -> Tensor:
        """The layer's output."""

    @abstractmethod
    def gradient(self, upstream: Tensor, shape: torch.Size) -> Tensor:
        """The gradient for an input of this shape, given the gradient for the output."""


class _Through(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, kernel: Kernel) -> Tensor:
        ctx.kernel, ctx.shape = kernel, x.shape
        return kernel.output(x)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None]:
        if upstream.requires_grad and torch.is_grad_enabled():
            raise RuntimeError("A quick kernel has no second derivative. Pass fast=False.")
        return ctx.kernel.gradient(upstream, ctx.shape), None


class Packed(Kernel):
    """A convolution whose weights are put in oneDNN's blocked layout once, not in every call.

    For a few inputs, or a small feature map, that copy takes longer than the convolution. On one
    thread, PyTorch also gives a float32 1×1 convolution of a few inputs to MKL: see `Product`.
    """

    def __init__(
        self, weight: Tensor, bias: Tensor | None, stride: Pair, padding: Pair, groups: int = 1
    ) -> None:
        self.weight, self.bias, self.stride, self.padding = weight, bias, stride, padding
        self.groups, self.width = groups, len(weight)
        # PyTorch gives bfloat16 and depthwise layers to oneDNN at any size.
        low, depthwise = weight.dtype != torch.float32, weight.shape[1] == 1
        self.always = low or depthwise or weight.numel() >= LEAST_WEIGHTS
        self.is_linear = not self.always and (*weight.shape[2:], groups, *padding) == (
            1,
            1,
            1,
            0,
            0,
        )
        self.forward: Tensor | None = None
        self.backward: dict[tuple[int, ...], tuple[Tensor, Any]] = {}

    def __call__(self, x: Tensor) -> Tensor:
        if x.ndim == 4 and x.numel():
            if self.is_linear and x.shape[2:] == (1, 1):  # as in squeeze-and-excitation
                return F.linear(x.flatten(1), self.weight.flatten(1), self.bias)[..., None, None]
            if self.always or (self.groups == 1 and x.numel() * self.width >= LEAST_PRODUCT):
                return super().__call__(x)
        return F.conv2d(x, self.weight, self.bias, self.stride, self.padding, 1, self.groups)

    def output(self, x: Tensor) -> Tensor:
        settings = self.padding, self.stride, (1, 1), self.groups
        if self.forward is None:
            self.forward = _ONEDNN._reorder_convolution_weight(self.weight, *settings, x.shape)
        convolve = _ONEDNN._convolution_pointwise.default
        return convolve(x, self.forward, self.bias, *settings, *_NO_ACTIVATION)

    def gradient(self, upstream: Tensor, shape: torch.Size) -> Tensor:
        if (sides := shape[2:]) not in self.backward:
            sizes = zip(sides, self.padding, self.weight.shape[2:], self.stride, strict=True)
            unread = [(side + 2 * pad - size) % stride for side, pad, size, stride in sizes]
            settings = self.padding, unread, self.stride, (1, 1), self.groups
            pack = _ONEDNN._reorder_convolution_transpose_weight
            self.backward[sides] = pack(self.weight, *settings, upstream.shape), settings
        weight, settings = self.backward[sides]
        transpose = _ONEDNN._convolution_transpose_pointwise.default
        return transpose(upstream, weight, None, *settings, *_NO_ACTIVATION)


class Product(Kernel):
    """A float32 linear layer run by oneDNN. PyTorch's own choice is MKL: see `AVX512`."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        self.weight, self.bias = weight, bias

    def __call__(self, x: Tensor) -> Tensor:
        if not AVX512 or x.ndim < 2 or x.numel() * len(self.weight) < LEAST_PRODUCT:
            return F.linear(x, self.weight, self.bias)
        return super().__call__(x)

    def output(self, x: Tensor) -> Tensor:
        return _ONEDNN._linear_pointwise.default(x, self.weight, self.bias, *_NO_ACTIVATION)

    def gradient(self, upstream: Tensor, shape: torch.Size) -> Tensor:
        return _ONEDNN._linear_pointwise.default(upstream, self.weight.T, None, *_NO_ACTIVATION)


@cache
def has_onednn(dtype: torch.dtype) -> bool:
    """Whether :class:`Packed` and :class:`Product` work. They call private operators of PyTorch."""
    x = (torch.arange(16, device="cpu") % 3).to(dtype).view(2, 2, 2, 2)
    packed, product = Packed(x, None, (1, 1), (1, 1)), Product(x[0, 0], None)
    try:
        return (
            packed.output(x).equal(y := F.conv2d(x, x, padding=1))
            and packed.gradient(y, x.shape).equal(F.conv_transpose2d(y, x, padding=1))
            and product.gradient(x, x.shape).equal(x @ x[0, 0])
        )
    except (AttributeError, RuntimeError):
        return False


class Stem(Kernel):
    """A convolution from a few channels, such as a network's first, with a quicker gradient.

    That gradient has only one or three channels, which leaves most of each vector register
    empty. Here it is computed for a block of pixels at once, as one convolution with a channel
    for each value in the block.
    """

    def __init__(self, weight: Tensor, bias: Tensor | None, stride: int, padding: int) -> None:
        self.weight, self.bias, self.stride, self.padding = weight, bias, stride, padding
        _, channels, size, _ = weight.shape
        self.hop = max(1, round(4 / math.sqrt(channels) / stride))
        self.block = self.hop * stride
        # Pixel i of a block is read by the output at offset t through tap i + padding - stride t.
        self.before = max(0, (size - 1 - padding) // stride)
        offsets = torch.arange(-self.before, (self.block - 1 + padding) // stride + 1)
        tap = torch.arange(self.block)[:, None] + padding - stride * offsets
        tap = tap.where((tap >= 0) & (tap < size), size)  # the tap beyond the last is zero
        taps = F.pad(weight, (0, 1, 0, 1))[:, :, tap[:, None, :, None], tap[None, :, None, :]]
        self.backward = taps.flatten(1, 3).transpose(0, 1).clone(memory_format=torch.channels_last)

    def output(self, x: Tensor) -> Tensor:
        return F.conv2d(x, self.weight, self.bias, self.stride, self.padding)

    def gradient(self, upstream: Tensor, shape: torch.Size) -> Tensor:
        height, width = shape[2:]
        # Padding is the same at both ends, so add whole blocks until the far end has enough.
        reach = self.backward.shape[-1] - self.before
        short = max(
            (math.ceil(side / self.block) - 1) * self.hop + reach - have - self.before
            for side, have in zip((height, width), upstream.shape[2:], strict=True)
        )
        extra = max(0, math.ceil(short / self.hop))
        blocks = F.conv2d(upstream, self.backward, None, self.hop, self.before + extra * self.hop)
        pixels = F.pixel_shuffle(blocks[:, :, extra:, extra:].contiguous(), self.block)
        return pixels[:, :, :height, :width]
