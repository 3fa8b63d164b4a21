"""The bound rules: for each kind of layer, one for intervals and one for linear bounds.

Rounding is treated as a second adversary. A layer's ``rounding`` bounds the error of the model's
float32 arithmetic and of the rule's own.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol, Self

import torch
import torch.nn.functional as F
from torch import Tensor

from advml.core.accelerate.kernels import Stem
from advml.verification.coefficients import Coefficients, Pair, Shape, linear, stored
from advml.verification.rounding import UNDERFLOW, relative_error

SMALL_WINDOW = 2048
"""The most coefficients of a window for which a convolution is written out as a matrix."""


class Interval(NamedTuple):
    """A lower and an upper bound on every value of a layer, for each input."""

    lower: Tensor
    upper: Tensor

    @property
    def magnitude(self) -> Tensor:
        """The largest absolute value."""
        return torch.maximum(-self.lower, self.upper)

    @property
    def unstable(self) -> Tensor:
        """Where the sign is unknown."""
        return (self.lower < 0) & (self.upper > 0)


class LinearRule(Protocol):
    """A layer, or the linear relaxation of one."""

    def backward(self, a: Coefficients) -> tuple[Coefficients, Tensor | float]:
        """Return ``b`` and ``c`` such that ``a · output >= b · input + c``."""
        ...


class Affine:
    """A layer that computes ``W z + bias``. Subclasses say how to multiply by ``W``."""

    bias: Tensor | None
    fan_in = fan_out = 1

    def multiply(self, z: Tensor, absolute: bool = False) -> Tensor:
        """``W z``, or ``|W| z``."""
        raise NotImplementedError

    def transpose(self, a: Coefficients) -> Coefficients:
        """``a W``."""
        raise NotImplementedError

    def interval(self, z: Interval) -> Interval:
        centre = self.multiply((z.upper + z.lower) / 2)
        radius = self.multiply((z.upper - z.lower) / 2, absolute=True)
        if self.bias is not None:
            centre = centre + self.bias
        return Interval(centre - radius, centre + radius)

    def rounding(self, z: Interval) -> Tensor | None:
        size = self.multiply(z.magnitude, absolute=True) + self.bias_magnitude()
        error = relative_error(self.fan_in + max(self.fan_in, self.fan_out)) * size + UNDERFLOW
        return error + relative_error(size[0].numel()) * self.bias_magnitude()  # for a · bias

    def bias_magnitude(self) -> Tensor | float:
        return 0 if self.bias is None else self.bias.abs()

    def relax(self, z: Interval) -> Self:
        return self

    def backward(self, a: Coefficients) -> tuple[Coefficients, Tensor | float]:
        return self.transpose(a), 0 if self.bias is None else a.dot(self.bias)


@dataclass
class Linear(Affine):
    """A fully connected layer, along the last dimension."""

    weight: Tensor
    bias: Tensor | None = None

    def __post_init__(self) -> None:
        self.fan_out, self.fan_in = self.weight.shape

    def multiply(self, z: Tensor, absolute: bool = False) -> Tensor:
        return linear(z, self.weight.abs() if absolute else self.weight)

    def transpose(self, a: Coefficients) -> Coefficients:
        return Coefficients(a.dense().times(self.weight), a.owner)

    def backward(self, a: Coefficients) -> tuple[Coefficients, Tensor | float]:
        return super().backward(a.dense())


@dataclass
class Convolution(Affine):
    """A two-dimensional convolution of inputs with the shape ``shape``, or an average pooling."""

    shape: Shape
    weight: Tensor
    bias: Tensor | None
    stride: Pair
    padding: Pair
    dilation: Pair = (1, 1)
    groups: int = 1

    def __post_init__(self) -> None:
        self.kernel = self.weight.shape[2:]
        self.matrices: dict[torch.Size, Tensor] = {}
        self.fan_in, self.fan_out = self.weight[0].numel(), self.weight[:, 0].numel() // self.groups

    def multiply(self, z: Tensor, absolute: bool = False) -> Tensor:
        weight = self.weight.abs() if absolute else self.weight
        return F.conv2d(z, weight, None, self.stride, self.padding, self.dilation, self.groups)

    def transpose(self, a: Coefficients) -> Coefficients:
        shape = a.values.shape[1:]
        narrow = shape[1:] == (1, 1) or self.shape[0] <= 3  # where the convolution kernels are slow
        if a.window is not None and narrow and shape.numel() <= SMALL_WINDOW:
            matrix = self._matrix(shape)
            values = a.times(matrix.flatten(1)).unflatten(1, matrix.shape[1:]).permute(0, 3, 1, 2)
        else:
            values = self._transposed(a.values)
        return a.spread(values, self.stride, self.padding, self.shape[1:])

    @cached_property
    def _stem(self) -> Stem | None:
        """A quicker transposition, if the input has few channels. Its zeros add no rounding."""
        square = self.kernel[0] == self.kernel[1] and self.stride[0] == self.stride[1]
        plain = square and self.dilation == (1, 1) and self.groups == 1
        return Stem(self.weight, None, self.stride[0], 0) if plain and self.shape[0] <= 3 else None

    def _transposed(self, values: Tensor) -> Tensor:
        if self._stem is not None:
            sides = ((side - 1) * self.stride[0] + self.kernel[0] for side in values.shape[2:])
            return self._stem.gradient(values, torch.Size((len(values), self.shape[0], *sides)))
        return F.conv_transpose2d(
            values, self.weight, stride=self.stride, groups=self.groups, dilation=self.dilation
        )

    def _matrix(self, shape: torch.Size) -> Tensor:
        """The result for each coefficient of a window, channels last. Its zeros add no rounding."""
        if shape not in self.matrices:
            each = torch.eye(shape.numel()).unflatten(1, (*shape[1:], -1)).permute(0, 3, 1, 2)
            self.matrices[shape] = self._transposed(each).permute(0, 2, 3, 1).contiguous()
        return self.matrices[shape]


@dataclass
class Scale(Affine):
    """``weight * z + bias``, value by value: standardisation, or batch norm."""

    weight: Tensor
    bias: Tensor | None = None
    cancelled: Tensor | float = 0
    """The size of any terms that cancelled in ``bias``, and that the model may still round."""

    def multiply(self, z: Tensor, absolute: bool = False) -> Tensor:
        return z * (self.weight.abs() if absolute else self.weight)

    def transpose(self, a: Coefficients) -> Coefficients:
        return a.of(a.values * a.local(self.weight))

    def bias_magnitude(self) -> Tensor | float:
        return super().bias_magnitude() + self.cancelled


@dataclass
class Gather(Affine):
    """Values moved, repeated or dropped. ``index`` counts them from 1, and 0 gives a zero."""

    shape: Shape
    index: Tensor

    def __post_init__(self) -> None:
        self.bias = None
        self.fan_out = int(self.index.flatten().bincount(minlength=2)[1:].max())

    def multiply(self, z: Tensor, absolute: bool = False) -> Tensor:
        return F.pad(z.flatten(1), (1, 0))[:, self.index]

    def transpose(self, a: Coefficients) -> Coefficients:
        values = a.dense().values.flatten(1)
        table = values.new_zeros(len(values), 1 + math.prod(self.shape))
        table = table.index_add(1, self.index.flatten(), values)
        return Coefficients(table[:, 1:].reshape(-1, *self.shape), a.owner)


@dataclass
class Reshape(Affine):
    """The same values in another shape."""

    shape: Shape
    result: Shape
    bias: None = None

    def interval(self, z: Interval) -> Interval:
        return Interval(z.lower.reshape(-1, *self.result), z.upper.reshape(-1, *self.result))

    def rounding(self, z: Interval) -> None:
        return None

    def transpose(self, a: Coefficients) -> Coefficients:
        return Coefficients(stored(a.dense().values.reshape(-1, *self.shape)), a.owner)


@dataclass
class Sum:
    """The sum of two layers, as in a residual connection."""

    def interval(self, one: Interval, other: Interval) -> Interval:
        return Interval(one.lower + other.lower, one.upper + other.upper)

    def rounding(self, one: Interval, other: Interval) -> Tensor:
        return relative_error(1) * (one.magnitude + other.magnitude) + UNDERFLOW

    def relax(self, one: Interval, other: Interval) -> Self:
        return self

    def backward(self, a: Coefficients) -> tuple[Coefficients, float]:
        return a, 0


@dataclass
class ReLU:
    """``max(z, 0)``."""

    def interval(self, z: Interval) -> Interval:
        return Interval(z.lower.relu(), z.upper.relu())

    def rounding(self, z: Interval) -> None:
        return None

    def relax(self, z: Interval) -> "ReLULines":
        # Of the slopes 0 and 1, CROWN takes the one that leaves less area under the ReLU.
        return ReLULines((z.upper > -z.lower).to(z.lower), *chord(z))


def chord(z: Interval) -> tuple[Tensor, Tensor]:
    """The slope and intercept of the lowest line that is above ReLU on an interval."""
    unstable, width = z.unstable, z.upper - z.lower
    slope = torch.where(unstable, z.upper / width, z.upper > 0)
    intercept = torch.where(unstable, relative_error(1) * width - slope * z.lower, 0)
    return slope, intercept * (1 + relative_error(slope[0].numel()))  # for a · intercept


class ReLULines(NamedTuple):
    """``lower_slope * z <= relu(z) <= upper_slope * z + intercept``."""

    lower_slope: Tensor
    upper_slope: Tensor
    intercept: Tensor

    def backward(self, a: Coefficients) -> tuple[Coefficients, Tensor]:
        positive, negative = a.parts()
        values = positive * a.local(self.lower_slope) + negative * a.local(self.upper_slope)
        return a.of(values), a.of(negative).dot(self.intercept)


@dataclass
class MaxPool:
    """Two-dimensional max pooling of inputs with the shape ``shape``."""

    shape: Shape
    kernel: Pair
    stride: Pair
    padding: Pair
    ceil_mode: bool = False

    def pool(self, z: Tensor) -> Tensor:
        return F.max_pool2d(z, self.kernel, self.stride, self.padding, ceil_mode=self.ceil_mode)

    def interval(self, z: Interval) -> Interval:
        return Interval(self.pool(z.lower), self.pool(z.upper))

    def rounding(self, z: Interval) -> Tensor:
        return relative_error(math.prod(self.kernel)) * self.pool(z.magnitude)

    def windows(self, z: Tensor, fill: float) -> Tensor:
        """The values that each output compares, along a new last dimension."""
        (top, left), (height, width) = self.padding, self.pool(z[:1]).shape[2:]
        z = F.pad(z, (left, left + self.stride[1], top, top + self.stride[0]), value=fill)
        z = z.unfold(2, self.kernel[0], self.stride[0]).unfold(3, self.kernel[1], self.stride[1])
        return z[:, :, :height, :width].flatten(4)

    def relax(self, z: Interval) -> "MaxLines":
        # The maximum is at least any one value. It is at most max(v, second), where v is the value
        # with the highest upper bound, and that is a shifted ReLU of v (Xiao et al., 2024).
        lower, upper = self.windows(z.lower, -math.inf), self.windows(z.upper, -math.inf)
        highest, top = upper.max(4, keepdim=True)
        lowest = lower.gather(4, top)
        second = upper.scatter(4, top, lowest).amax(4, keepdim=True)
        slope, intercept = chord(Interval(lowest - second, highest - second))
        error = relative_error(1) * (lowest.abs() + highest.abs())
        intercept += (1 - slope) * second + error
        parts = (lower + upper).max(4)[1], top[..., 0], slope[..., 0], intercept[..., 0]
        return MaxLines(self, *(t.contiguous(memory_format=torch.channels_last) for t in parts))


class MaxLines(NamedTuple):
    """``window[below] <= max(window) <= slope * window[above] + intercept``."""

    layer: MaxPool
    below: Tensor
    above: Tensor
    slope: Tensor
    intercept: Tensor

    def backward(self, a: Coefficients) -> tuple[Coefficients, Tensor]:
        layer, (rows, channels, height, width) = self.layer, a.values.shape
        (tall, wide), (down, across) = layer.kernel, layer.stride
        size = (height - 1) * down + tall, (width - 1) * across + wide
        corners = torch.arange(height)[:, None] * down * size[1] + torch.arange(width) * across
        offsets = (torch.arange(tall)[:, None] * size[1] + torch.arange(wide)).flatten()
        positive, negative = a.parts()
        cells = corners + offsets[a.local(self.below).where(a.values > 0, a.local(self.above))]
        chosen = positive + negative * a.local(self.slope)
        cells, chosen = (t.permute(0, 2, 3, 1).flatten(1, 2) for t in (cells, chosen))
        values = chosen.new_zeros(rows, size[0] * size[1], channels).scatter_add_(1, cells, chosen)
        values = values.unflatten(1, size).permute(0, 3, 1, 2)
        offset = a.of(negative.double()).dot(self.intercept)
        return a.spread(values, layer.stride, layer.padding, layer.shape[1:]), offset


Layer = Affine | Sum | ReLU | MaxPool
