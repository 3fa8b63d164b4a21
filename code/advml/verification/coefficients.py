"""Linear functions of a layer's values, which CROWN passes backwards through a network."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor

from advml.core.accelerate import kernels
from advml.core.rows import flat
from advml.verification.rounding import relative_error

Shape = tuple[int, ...]
Pair = tuple[int, int]


@dataclass(frozen=True)
class Window:
    """A rectangle of a feature map for each row. It may reach past the edges of the map."""

    corner: Tensor
    """The top and left of each rectangle."""
    cells: Tensor
    """The number of the nearest position in the map, for each position in each rectangle."""
    inside: Tensor
    """Which positions are in the map."""
    size: Shape
    """The height and width of the map."""

    @classmethod
    def at(cls, corner: Tensor, extent: Shape, size: Shape) -> Self:
        """Rectangles with these corners, and the height and width ``extent``."""
        i = corner[:, 0, None, None] + torch.arange(extent[0])[:, None]
        j = corner[:, 1, None, None] + torch.arange(extent[1])
        near_i, near_j = i.clamp(0, size[0] - 1), j.clamp(0, size[1] - 1)
        return cls(corner, near_i * size[1] + near_j, (i == near_i) & (j == near_j), size)


@dataclass(frozen=True)
class Coefficients:
    """One linear function in each row.

    A neuron of a convolutional network depends only on its receptive field. A ``window`` stores
    only that part, which is what makes CROWN affordable on images.
    """

    values: Tensor
    owner: Tensor | None = None
    """The input of the batch that each row belongs to, or one for all. By default, its own."""
    window: Window | None = None

    def of(self, values: Tensor) -> "Coefficients":
        """Other coefficients for the same neurons."""
        return Coefficients(values, self.owner, self.window)

    @cached_property
    def precise(self) -> "Coefficients":
        """The same functions in float64."""
        return self.of(self.values.double())

    def parts(self) -> tuple[Tensor, Tensor]:
        """The positive and negative parts. At zero, only the first has a gradient."""
        positive = self.values.clamp(min=0)
        return positive, self.values - positive

    def local(self, t: Tensor) -> Tensor:
        """The entries of ``t`` that go with ``values``. It has one row, or one per input."""
        if self.window is None or math.prod(t.shape[2:]) == 1:
            return t if len(t) == 1 or self.owner is None else t.index_select(0, self.owner)
        cells, size = self.window.cells, self.window.size
        if len(t) > 1 and self.owner is not None:
            cells = cells + self.owner[:, None, None] * size[0] * size[1]
        table = t.expand(-1, -1, *size).permute(0, 2, 3, 1).flatten(0, 2)
        return table.index_select(0, cells.flatten()).unflatten(0, cells.shape).permute(0, 3, 1, 2)

    def dot(self, t: Tensor) -> Tensor:
        """Each function's value at ``t``, summed in the precision of ``values``."""
        values, t = self.values, self.local(t).to(self.values)
        if values.ndim == 4:  # this is their order in memory
            values, t = values.permute(0, 2, 3, 1), t.permute(0, 2, 3, 1)
        if t.shape == (1, *values.shape[1:]):
            return values.reshape(len(values), -1) @ t.flatten()
        return flat(values * t).sum(1)

    def times(self, matrix: Tensor) -> Tensor:
        """``values @ matrix``. A window counts as one row, with its channels last."""
        a = self.values if self.window is None else self.values.permute(0, 2, 3, 1).flatten(1)
        return linear(a, matrix.T)

    def weigh(self, t: Tensor) -> Tensor:
        """An upper bound on ``|values| · t``, for a ``t`` that is not negative."""
        return self.of(self.values.abs()).dot(t) * (1 + relative_error(self.values[0].numel()))

    def dense(self) -> "Coefficients":
        """The same functions, with a coefficient for every neuron."""
        if self.window is None:
            return self
        (rows, channels), (height, width) = self.values.shape[:2], self.window.size
        cells = self.window.cells + torch.arange(rows)[:, None, None] * height * width
        table = self.values.new_zeros(rows * height * width, channels)
        table.index_add_(0, cells.flatten(), self.values.permute(0, 2, 3, 1).flatten(0, 2))
        return Coefficients(table.view(rows, height, width, -1).permute(0, 3, 1, 2), self.owner)

    def spread(self, values: Tensor, stride: Pair, padding: Pair, size: Shape) -> "Coefficients":
        """Place ``values`` on the input of a convolution or pooling, and drop its padding."""
        (height, width), (top, left) = values.shape[2:], padding
        if self.window is None:
            edges = -left, size[1] + left - width, -top, size[0] + top - height
            return self.of(F.pad(values, edges) if any(edges) else values)
        corner = self.window.corner * torch.tensor(stride) - torch.tensor(padding)
        window = Window.at(corner, (height, width), size)
        if not window.inside.all():
            values = values * window.inside[:, None].to(values)
        placed = Coefficients(values, self.owner, window)
        return placed.dense() if height * width >= size[0] * size[1] else placed

    def __add__(self, other: "Coefficients") -> "Coefficients":
        if self.window is not None and other.window is not None:
            shift = other.window.corner - self.window.corner
            for outer, inner, offsets in (self, other, shift), (other, self, -shift):
                top, left = offsets[0].tolist()
                spare = [outer.values.shape[d] - inner.values.shape[d] for d in (2, 3)]
                edges = left, spare[1] - left, top, spare[0] - top
                if min(edges) >= 0 and (shift == shift[0]).all():
                    return outer.of(outer.values + F.pad(inner.values, edges))
        dense = self.dense()
        return dense.of(dense.values + other.dense().values)


@dataclass(frozen=True, kw_only=True)
class Selection(Coefficients):
    """Plus or minus one neuron in each row. Its product with a matrix only copies rows."""

    columns: Tensor
    """The neuron's place along the last dimension of a layer, or its channel in a feature map."""
    sign: int

    @classmethod
    def at(cls, neurons: Tensor, sign: int, shape: Shape) -> "Selection":
        """For the ``neurons`` of a layer of this shape, which are indices from ``nonzero``."""
        rows, owner = torch.arange(len(neurons)), neurons[:, 0]
        owner = owner[:1] if owner[0] == owner[-1] else owner
        if len(shape) != 3:
            values = torch.zeros(len(rows), *shape)
            values[rows, *neurons[:, 1:].T] = sign
            return cls(values, owner, columns=neurons[:, -1], sign=sign)
        values = torch.zeros(len(rows), shape[0], 1, 1)
        values[rows, neurons[:, 1], 0, 0] = sign
        window = Window.at(neurons[:, 2:], (1, 1), shape[1:])
        return cls(values, owner, window, columns=neurons[:, 1], sign=sign)

    def times(self, matrix: Tensor) -> Tensor:
        if self.window is None and self.values.ndim > 2:
            return super().times(matrix)
        return matrix.index_select(0, self.columns).mul_(self.sign)


def linear(z: Tensor, weight: Tensor) -> Tensor:
    """``F.linear`` with no bias, by a quicker sum of the same products where there is one."""
    plain = z.is_cpu and z.dtype == torch.float32 and not (z.requires_grad or weight.requires_grad)
    if plain and kernels.has_onednn(z.dtype):
        return kernels.Product(weight, None)(z)
    return F.linear(z, weight)


def stored(values: Tensor) -> Tensor:
    """Feature maps are kept with their channels last, where windows are quickest to read."""
    return values.contiguous(memory_format=torch.channels_last) if values.ndim == 4 else values
