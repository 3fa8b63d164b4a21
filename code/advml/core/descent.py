"""The one loop that the attacks share."""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from advml.core.penalties import Penalty
from advml.core.problem import Iterate, Problem
from advml.core.rows import Rows, each, narrow
from advml.core.rules import Rule
from advml.core.spaces import Space


class Method(Rows, ABC):
    """The state of an iterative attack. Every tensor among its attributes has a row per input."""

    problem: Problem

    @abstractmethod
    def input(self) -> Tensor:
        """The perturbed inputs that the state stands for."""

    @abstractmethod
    def step(self, t: int, point: Iterate) -> None:
        """Take step number ``t``, given the loss and its gradient at the present input."""

    def __getitem__(self, rows: Tensor | slice) -> Self:
        return self.narrowed(rows, vars(self))


def iterate(method: Method, steps: int, early_stop: bool = False) -> Iterator[Iterate]:
    """Run a method, yielding the start and every later point.

    With ``early_stop``, an input leaves the batch as soon as it is fooled.
    """
    for t in range(steps):
        point = method.problem.evaluate(method.input(), early_stop=early_stop)
        yield point
        if early_stop and point.success.any():
            if point.success.all():
                return
            method, point = narrow(~point.success, method, point)
        method.step(t, point)
    yield method.problem.evaluate(method.input(), early_stop=early_stop, gradient=False)


@dataclass
class Descent(Method):
    """Projected gradient descent on the goal's loss plus any penalty."""

    problem: Problem
    space: Space
    rule: Rule
    variable: Tensor
    step_sizes: Tensor
    penalty: Penalty | None

    def input(self) -> Tensor:
        return self.space.input(self.problem, self.variable)

    def step(self, t: int, point: Iterate) -> None:
        gradient = point.gradient
        if self.penalty is not None:
            gradient = gradient + self.penalty.gradient(point.x - self.problem.x)
        gradient = self.space.pull_back(self.problem, self.variable, gradient)
        move = each(self.step_sizes[:, t], gradient) * self.rule(gradient)
        self.variable = self.space.step(self.problem, self.variable, move)


def descend(
    problem: Problem,
    space: Space,
    rule: Rule,
    start: Tensor,
    step_sizes: Tensor,
    early_stop: bool = False,
    penalty: Penalty | None = None,
) -> Iterator[Iterate]:
    """:func:`iterate` a :class:`Descent` from ``start``, with a private copy of the rule.

    ``step_sizes`` has a row for each input and a column for each step.
    """
    start = space.project(problem, start)
    method = Descent(problem, space, copy.deepcopy(rule), start, step_sizes, penalty)
    return iterate(method, step_sizes.shape[1], early_stop)


def cosine(steps: int, like: Tensor, floor: float = 0) -> Tensor:
    """One factor for each step, falling from 1 towards ``floor`` along half a cosine wave."""
    progress = torch.arange(steps, dtype=like.dtype, device=like.device) / steps
    return floor + (1 - floor) * (1 + torch.cos(math.pi * progress)) / 2
