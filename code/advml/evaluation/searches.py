"""The searches that the stages of an evaluation run.

Each takes a batch of attempts and the best perturbation so far for each, and yields points that are
within the budget.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

import torch
from torch import Tensor

from advml.attacks.apgd import auto_pgd
from advml.attacks.deepfool import room
from advml.attacks.minimum_norm import bounded
from advml.attacks.oracle import Oracle
from advml.attacks.pixel_exchange import exchange
from advml.attacks.square import FIRST_WINDOW, VARIANTS, random_search
from advml.core.descent import Descent, cosine, iterate
from advml.core.goals import Guided
from advml.core.norms import l0, l1, linf, per_pixel
from advml.core.problem import Iterate, Problem
from advml.core.rows import each, narrow
from advml.core.rules import Momentum, Steepest
from advml.core.spaces import Ball

MOMENTUM = 0.5

NOISY = 0.7
"""The fraction of the steps of smoothed PGD that have noise. The rest converge without it."""

FAR = 1000
"""A multiple of the budget that is so far outside the ball that it projects onto a corner."""

SMALL_WINDOW = 0.03
"""The first window of a Square attack that resumes from a good point."""


class PixelScores(Ball):
    """Under L0 the variable scores every pixel, so that an unused one can replace a used one."""

    DECAY = 0.9

    def input(self, problem: Problem, variable: Tensor) -> Tensor:
        return super().input(problem, self.project(problem, variable))

    def pull_back(self, problem: Problem, variable: Tensor, gradient: Tensor) -> Tensor:
        """A pixel is worth its gradient times the distance that it can move."""
        return gradient * room(problem, torch.zeros_like(gradient), gradient).abs()

    def step(self, problem: Problem, variable: Tensor, move: Tensor) -> Tensor:
        return self.DECAY * variable - move


def pgd(problem: Problem, _: Tensor, steps: int) -> Iterator[Iterate]:
    """PGD with momentum, from a random initialisation."""
    return iterate(_descent(problem, steps), steps, early_stop=True)


def smoothed_pgd(problem: Problem, _: Tensor, steps: int) -> Iterator[Iterate]:
    """PGD whose gradients are taken at noisy points, with less noise at each step.

    With momentum, it descends a smoothed loss. That has a slope where the true loss is flat, as it
    is near the inputs of many robust networks, and fewer local minima.
    """
    return _smoothed(_descent(problem, steps), steps, draws=1)


def smoothed_refine(problem: Problem, start: Tensor, steps: int) -> Iterator[Iterate]:
    """Smoothed PGD from the best point so far, in the model's full precision."""
    # Attempts on one input share their start, so each needs noise of its own.
    return _smoothed(_resumed(problem, start, steps, shorter=3), steps, draws=len(problem))


def _smoothed(method: Descent, steps: int, draws: int) -> Iterator[Iterate]:
    problem, noisy = method.problem, int(NOISY * steps)
    for t in range(noisy):
        delta = method.input() - problem.x
        # Noise larger than the largest change would show slopes that the budget cannot reach.
        limit = each(linf.size(delta), delta)
        noise = (1 - t / noisy) * limit * torch.randn_like(delta[:draws])
        x = problem.x + (delta + noise).clamp(-limit, limit)
        method.step(t, problem.evaluate(x.clamp(problem.low, problem.high)))
    method.step_sizes = method.step_sizes[:, noisy:]
    return iterate(method, steps - noisy, early_stop=True)


def apgd(problem: Problem, _: Tensor, steps: int) -> Iterator[Iterate]:
    """Auto-PGD, from a random initialisation."""
    return auto_pgd(problem, steps, early_stop=True)


def refine(problem: Problem, start: Tensor, steps: int) -> Iterator[Iterate]:
    """Short steps from the best point so far, in the model's full precision."""
    return iterate(_resumed(problem, start, steps, shorter=10), steps, early_stop=True)


def _resumed(problem: Problem, start: Tensor, steps: int, shorter: float) -> Descent:
    method = _descent(problem.with_goal(Guided(problem.goal)).precisely(), steps)
    method.variable, method.step_sizes = start, method.step_sizes / shorter
    return method


def sparsify(problem: Problem, start: Tensor, steps: int) -> Iterator[Iterate]:
    """Fool the model with any number of pixels, and then with ever fewer."""
    free = replace(_finite(problem), eps=None, error=0)
    for point in exchange(free, start, steps):
        if len(rows := (l0.size(point.x - problem.x) <= problem.eps).nonzero()[:, 0]):
            yield point[rows]


def query(problem: Problem, start: Tensor, queries: int, resume: bool = False) -> Iterator[Iterate]:
    """A random search, which needs no gradient. A norm of the user's own has none."""
    problem = problem.with_goal(Guided(problem.goal)).precisely()
    if problem.norm in (l1, l0):
        yield from _sparse_random_search(_finite(problem), start * resume, queries)
    elif problem.norm in VARIANTS and len((oracle := Oracle(problem, queries)).active()):
        random_search(oracle, *((SMALL_WINDOW, start) if resume else (FIRST_WINDOW, None)))
        yield problem.evaluate(oracle.x, gradient=False, confirm=True)


def _sparse_random_search(problem: Problem, kept: Tensor, queries: int) -> Iterator[Iterate]:
    """Move a few pixels to their bounds, and keep swapping some of them for others at random.

    This follows Sparse-RS (Croce et al., 2022).
    """
    lowest = torch.full_like(problem.eps, math.inf)
    for t in range(queries):
        stays = torch.rand_like(per_pixel(kept)) > 0.1 + 0.4 * (1 - t / queries)
        # The pixels that stay have the highest priority, and new ones fill the rest of the budget.
        fresh = torch.rand_like(per_pixel(kept)) * torch.randn_like(kept).sign()
        priority = torch.where(stays & (kept != 0), 2 * kept.sign(), fresh)
        delta = _corner(problem, priority)
        x = Ball(problem.norm, problem.eps).input(problem, delta)
        point = problem.evaluate(x, gradient=False, confirm=True)
        yield point
        better = point.loss <= lowest
        kept, lowest = delta.where(each(better, kept), kept), point.loss.where(better, lowest)
        if point.success.all():
            return
        if point.success.any():
            problem, kept, lowest = narrow(~point.success, problem, kept, lowest)


def _corner(problem: Problem, priority: Tensor) -> Tensor:
    """Spend the budget on moving values to their bounds, in the order of their priority."""
    if problem.norm is l1:
        return l1.fill(priority, problem.eps, problem.lower, problem.upper)
    bound = torch.where(priority > 0, problem.upper, problem.lower)
    return bound * (l0.rescale(priority * (bound != 0), problem.eps) != 0)


def _descent(problem: Problem, steps: int) -> Descent:
    """PGD from a random point, whose first step can cross the set of allowed perturbations."""
    norm, eps, sparse = problem.norm, problem.eps, problem.norm is l0
    problem = _finite(problem) if sparse else problem
    ball = (PixelScores if sparse else Ball)(norm, eps)
    radius = eps
    if norm.step_norm is not norm:
        far = FAR * each(eps, problem.x) * torch.randn_like(problem.x)
        radius = norm.step_norm.size(ball.project(problem, far))
    sizes = norm.first_step * radius[:, None] * cosine(steps, eps, floor=float(sparse))
    start = ball.project(problem, norm.random(problem.x, eps))
    return Descent(problem, ball, Momentum(MOMENTUM, Steepest(norm.step_norm)), start, sizes, None)


def _finite(problem: Problem) -> Problem:
    """The problem with finite bounds, since a sparse attack moves values to their bounds."""
    return bounded(problem, each(problem.eps, problem.x))
