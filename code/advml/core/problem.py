"""One batch of checked inputs, as an attack sees it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import torch
from torch import Tensor

from advml.core.goals import Goal
from advml.core.grid import Grid
from advml.core.rows import ExtraInputs, Rows, each

SLACK = 1e-6
"""The relative error in computing a norm. A size this far over its budget is no overspending."""

WIDE = 1000
"""A margin of this many rounding errors is beyond what folding and reordering layers can change."""

NO_EXTRA_INPUTS = ExtraInputs({})


@dataclass
class Iterate(Rows):
    """A point that an attack visited, with a row for each input still in the batch."""

    rows: Tensor
    """The positions of these inputs in the ``x`` that the attack was given, in rising order."""
    x: Tensor
    """The perturbed inputs."""
    outputs: Tensor
    """The model's outputs there."""
    loss: Tensor
    """The goal's loss: lower is better for the attacker."""
    success: Tensor
    """Whether the goal is met."""
    gradient: Any = None
    """The gradient of the loss with respect to ``x``, unless no step follows."""

    per_input = ("rows", "x", "outputs", "loss", "success", "gradient")


@dataclass(kw_only=True)
class Inputs(Rows):
    """Checked inputs, and what may be done to them. Discrete ones have only the first fields."""

    x: Any
    """The inputs, as a tensor in at least float32, or as :class:`~advml.core.rows.Items`."""
    dtype: Any = None
    """The type that results are returned in."""
    low: Any = None
    high: Any = None
    """The range of each value. A value that may not change has ``low == x == high``."""
    mask: Tensor | None = None
    grid: Grid | None = None
    norm: Any = None
    """The norm that measures a perturbation."""
    eps: Any = None
    """Each input's budget, for the attacks that have one."""
    coarse: bool = False
    """Whether the spacing of floating-point numbers near ``x`` is large beside the budget."""

    per_input: ClassVar[tuple[str, ...]] = ("x", "low", "high", "mask", "grid", "eps")

    def __len__(self) -> int:
        return len(self.x)

    def __getitem__(self, rows: Tensor | slice) -> Self:
        return replace(super().__getitem__(rows))  # a new object forgets the cached properties

    @cached_property
    def lower(self) -> Tensor:
        """The least that each entry of a perturbation may be."""
        return self.low - self.x

    @cached_property
    def upper(self) -> Tensor:
        """The most that each entry of a perturbation may be."""
        return self.high - self.x

    @cached_property
    def width(self) -> Tensor:
        """The length of each value's range."""
        return self.high - self.low

    def with_mask(self, mask: Tensor) -> Self:
        """The same problem, in which only the values marked 1 may change."""
        low, high = (torch.where(mask == 1, limit, self.x) for limit in (self.low, self.high))
        mask = mask if self.mask is None else mask * self.mask
        return replace(self, low=low, high=high, mask=mask)

    def plus(self, delta: Tensor, dtype: torch.dtype | None = None) -> Tensor:
        """``x + delta`` in ``dtype``, rounded towards ``x`` so that no change grows."""
        total = (self.x + delta).to(dtype or self.x.dtype)
        grown = (total - self.x).abs() > delta.abs()
        return torch.where(grown, total.nextafter(self.x.to(total.dtype)), total).to(self.x.dtype)

    def distance(self, x: Tensor) -> Tensor:
        """The size of each perturbation. On a grid, that is of a whole number of levels."""
        delta = x - self.x
        if self.grid is not None:
            delta = (delta / self.grid.spacing).round() * self.grid.spacing
        size = self.norm.size(delta)
        if self.eps is None:
            return size
        return torch.where(size > self.eps * (1 + SLACK), size, size.minimum(self.eps))

    def deliver(self, x: Any) -> Any:
        """Perturbed inputs as they will be returned: in range, on the grid, in budget, in type."""
        if self.low is None:
            return x
        x = self._valid(x)
        if self.eps is not None and (over := self.distance(x) > self.eps).any():
            delta = self.norm.project(x - self.x, self.eps, self.lower, self.upper)
            delta = self.norm.rescale(delta, self.eps)  # a user's projection may be inexact
            if self.grid is not None:
                delta = (delta / self.grid.spacing * (1 + SLACK)).trunc() * self.grid.spacing
            x = torch.where(each(over, x), self._valid(self.plus(delta)), x)
        return x if self.dtype == x.dtype else self.plus(x - self.x, self.dtype)

    def _valid(self, x: Tensor) -> Tensor:
        if self.grid is not None:
            rounded = self.grid.nearest(x)
            x = torch.where(rounded == self.grid.nearest(self.x), self.x, rounded)
        return x.clamp(self.low, self.high)


@dataclass(kw_only=True)
class Problem(Inputs):
    """The inputs, what may be done to them, the goal, and the model."""

    rows: Tensor
    goal: Goal
    clean: Tensor
    """The model's outputs on ``x``."""
    judge: Callable[..., Tensor]
    """The model exactly as it was given, which alone decides success."""
    model: Callable[..., Tensor]
    """The quickest form of the model, which the search follows."""
    precise: Callable[[], Callable[[Any], Tensor]]
    """Makes the quickest form that keeps the model's precision."""
    error: float = 0
    """How far lower precision may move a margin of ``model`` from that of ``judge``."""
    observe: Callable[[Iterate], None]
    confirms: bool = True
    """Whether ``judge`` confirms each narrow success. If not, the caller checks the result."""
    unconfirmed: Tensor | None = None
    """If given, an early stop trusts a wide success, and marks its row here for the caller."""
    known_gradient: Tensor | None = None
    extra: ExtraInputs = NO_EXTRA_INPUTS
    """The model's further arguments. ``judge`` and ``model`` get these rows as keywords."""

    per_input = (*Inputs.per_input, "rows", "goal", "clean", "known_gradient", "extra")

    def __post_init__(self) -> None:
        same, self.judge = self.model is self.judge, self.extra.given_to(self.judge)
        self.model = self.judge if same else self.extra.given_to(self.model)

    def with_goal(self, goal: Goal) -> Self:
        """The same inputs under another goal."""
        return replace(self, goal=goal, known_gradient=None)

    def with_model(self, model: Callable[..., Tensor]) -> Self:
        """The same problem, searched on a model whose successes ``judge`` cannot confirm.

        A function that wraps ``self.model`` must pass its keyword arguments on.
        """
        return replace(self, model=model, error=0, unconfirmed=None)

    def precisely(self) -> Self:
        """The same problem, never searched in lower precision."""
        return replace(self, model=self.precise(), error=0)

    def unaccelerated(self) -> Self:
        """The same problem, searched on the model exactly as it was given."""
        return replace(self, model=self.judge, precise=lambda: self.judge, error=0)

    def origin(self) -> Iterate:
        """The unperturbed inputs, which cost no pass through the model."""
        loss, success = self.goal.loss(self.clean), self.goal.success(self.clean)
        return Iterate(self.rows, self.x, self.clean, loss, success, self.known_gradient)

    def slope(self) -> Tensor:
        """The model's own gradient of the loss at the unperturbed inputs."""
        if self.known_gradient is None or self.mask is not None:
            return self.unaccelerated().evaluate(self.x).gradient
        self.observe(self.origin())
        return self.known_gradient

    def evaluate(
        self, x: Any, *, gradient: bool = True, confirm: bool = False, early_stop: bool = False
    ) -> Iterate:
        """Run the model on perturbed inputs.

        With ``confirm``, a success counts only if ``judge`` agrees on the delivered input.
        ``early_stop`` is the same for a search that takes no step from a success. It may leave
        a wide success to the final judgement, and omits the gradient if all are of that kind.
        """
        with torch.set_grad_enabled(gradient):
            leaf = x.detach().requires_grad_() if gradient else x
            outputs = self.model(leaf)
            loss = self.goal.loss(outputs)
            outputs = outputs.detach()
            point = Iterate(self.rows, x, outputs, loss.detach(), self.goal.success(outputs))
            trusted = self._trusted(point) if early_stop else None
            if gradient and (trusted is None or not trusted.all()):
                point.gradient = gradient_of(loss, leaf)
        if point.gradient is not None and self.mask is not None:
            # Or a normalised step is spent on values that cannot move.
            point.gradient = point.gradient * self.mask
        if confirm or early_stop:
            self._confirm(point, point.success if trusted is None else point.success & ~trusted)
        elif self.confirms and self.error and self.eps is not None:
            # A false success would displace a real one.
            self._confirm(point, point.success & (self.goal.margin(outputs).abs() < self.error))
        self.observe(point)
        return point

    def _trusted(self, point: Iterate) -> Tensor | None:
        if self.unconfirmed is None or not point.success.any():
            return None
        least = self.error + WIDE * self.goal.rounding_error(point.outputs)
        wide = point.success & (self.goal.margin(point.outputs).abs() > least)
        self.unconfirmed[self.rows[wide]] = True
        return wide

    def _confirm(self, point: Iterate, doubtful: Tensor) -> None:
        if len(rows := doubtful.nonzero()[:, 0]):
            part = self[rows]
            point.success[rows] = part.goal.secure(part.judge(part.deliver(point.x[rows])))


def straight_through(value: Tensor, source: Tensor) -> Tensor:
    """``value`` in the forward pass, and the identity from ``source`` in the backward pass."""
    return value.detach() + (source - source.detach()).to(value.dtype)


def gradient_of(loss: Tensor, x: Tensor) -> Tensor:
    """The gradient of each input's loss, with zero in place of NaN and infinity."""
    gradient = None
    if loss.requires_grad:
        (gradient,) = torch.autograd.grad(loss.sum(), x, allow_unused=True)
    if gradient is None:
        raise ValueError(
            "The model's output is detached from its input, so a gradient attack has nothing to "
            "follow. Remove any torch.no_grad(), .detach(), .data or trip through NumPy from its "
            "forward pass. This says nothing about the model's robustness."
        )
    return gradient.nan_to_num(0, 0, 0).contiguous()
