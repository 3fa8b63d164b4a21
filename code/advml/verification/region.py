"""The set of inputs that a proof covers, and the least value of a linear function on it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor

from advml.core.norms import Norm, l2
from advml.core.rows import each, flat
from advml.verification.coefficients import Coefficients
from advml.verification.layers import Interval
from advml.verification.rounding import UNIT, relative_error

CLIPPINGS = 8
"""The most iterations spent on finding which values an L2 perturbation pushes to their limits."""


@dataclass(frozen=True)
class Region:
    """The points within ``eps`` of each row of ``x`` that lie between ``low`` and ``high``."""

    x: Tensor
    eps: Tensor
    norm: Norm
    low: Tensor
    high: Tensor

    def __getitem__(self, rows: Any) -> Self:
        return replace(self, **{k: getattr(self, k)[rows] for k in ("x", "eps", "low", "high")})

    @cached_property
    def box(self) -> Interval:
        """The smallest box around the region, widened by the rounding of ``x + delta``."""
        reach = each(self.eps, self.x)
        reach = reach + 8 * UNIT * (reach + self.x.abs())
        low, high = (
            end + 4 * UNIT * way * end.abs() for way, end in ((-1, self.low), (1, self.high))
        )
        return Interval(torch.maximum(self.x - reach, low), torch.minimum(self.x + reach, high))

    @cached_property
    def centred(self) -> "CentredBox":
        """The same box, by its centre."""
        return CentredBox.around(self.box)

    @cached_property
    def radius(self) -> Tensor:
        """``eps``, widened likewise for an L2 ball."""
        return self.eps + 8 * UNIT * (self.eps + l2.size(self.x))

    def lowest(self, a: Coefficients, exact: bool) -> Tensor:
        """A lower bound on each linear function. ``exact`` is slower for an L2 ball."""
        if self.norm is not l2:
            return self.centred.lowest(a)
        if not exact:
            length = l2.size(a.values) * (1 + relative_error(a.values[0].numel()))
            on_ball = a.precise.dot(self.x) - a.local(self.radius) * length
            return on_ball.maximum(self.centred.lowest(a))
        # Any part of `a` may be bounded on the ball, by Hölder's inequality, and the rest on the
        # box. The part that is parallel to the minimiser gives the exact minimum.
        delta, scale = self._l2_step(a)
        part = (-delta / scale).nan_to_num(0, 0, 0).double()
        on_ball = a.of(part).dot(self.x) - a.local(self.radius) * l2.size(part)
        bound = self.centred.lowest(a.of(a.values.detach() - part)) + on_ball
        if not a.values.requires_grad:
            return bound
        at_minimiser = flat(a.values * (a.local(self.x) + delta)).sum(1)  # it gives the gradient
        return bound + (at_minimiser - at_minimiser.detach())

    def minimiser(self, a: Coefficients) -> Tensor:
        """A point where each function is least, as a perturbation."""
        a = a.dense()
        if self.norm is l2:
            return self._l2_step(a)[0]
        return a.local(self.box.lower - self.x).where(
            a.values > 0, a.local(self.box.upper - self.x)
        )

    @torch.no_grad()
    def _l2_step(self, a: Coefficients) -> tuple[Tensor, Tensor]:
        """The clipped multiple of ``-a`` whose length is the radius, and that multiple."""
        lower, upper = a.local(self.box.lower - self.x), a.local(self.box.upper - self.x)
        dims, squares = tuple(range(1, lower.ndim)), a.values.square()
        budget = each(a.local(self.radius).square(), a.values)
        scale = (budget / squares.sum(dims, keepdim=True)).sqrt()
        for _ in range(CLIPPINGS):
            step = (-scale * a.values).nan_to_num(0)
            delta = step.clamp(lower, upper)
            unused = (budget - delta.square().sum(dims, keepdim=True)).clamp(min=0)
            if not ((unused > 1e-4 * budget) & scale.isfinite()).any():
                break
            free = (squares * (delta == step)).sum(dims, keepdim=True)
            scale = (scale.square() + (unused / free).nan_to_num(0, torch.inf)).sqrt()
        return (-scale * a.values).nan_to_num(0).clamp(lower, upper), scale


class CentredBox(NamedTuple):
    """A box, as its centre and its distance from there in each value."""

    centre: Tensor
    radius: Tensor

    @classmethod
    def around(cls, box: Interval) -> "CentredBox":
        """One that holds ``box``, however its centre is rounded."""
        radius = (box.upper - box.lower) / 2 + 4 * UNIT * box.magnitude
        return cls((box.upper + box.lower) / 2, radius)

    def lowest(self, a: Coefficients) -> Tensor:
        """The minimum of each function: each value goes to the end that lowers it."""
        return a.precise.dot(self.centre) - a.weigh(self.radius)
