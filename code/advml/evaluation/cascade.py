"""Running the stages on a group of inputs, and choosing which attempts each one makes."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from advml.core.accelerate.selection import agrees
from advml.core.best import Strongest
from advml.core.goals import Guided
from advml.core.model import Function
from advml.core.monitor import NEGLIGIBLE
from advml.core.norms import linf
from advml.core.problem import Iterate, Problem
from advml.core.rows import mean
from advml.evaluation import stages
from advml.evaluation.goal import Evasion
from advml.evaluation.group import Group
from advml.evaluation.shrinking import shrink
from advml.evaluation.stages import Stage

FEWEST = 8
"""A stage makes at least this many attempts, unless there are fewer to make."""

WORTH_A_RESTART = 0.01
"""A stage runs again if it fooled more than this fraction of the inputs that were left."""

OFTEN = 0.25
"""A stage is doing well if more than this fraction of a batch's attempts beat the best point."""

NEAR_MISS = 0.02
"""An input was nearly fooled if the attacks left less than this fraction of its margin."""

Advance = Callable[[int], object]


class Attempts(Strongest):
    """The best point of each attempt in a batch, and how near each wrong class has come."""

    def __init__(self, problem: Problem) -> None:
        assert isinstance(problem.goal, Evasion)
        super().__init__(problem.with_goal(Guided(problem.goal)))
        self.goal = problem.goal
        self.margins = self.goal.margins(problem.clean)
        self.gradients = torch.zeros_like(problem.rows)
        """The useful gradients less the useless ones."""

    def offer(self, point: Iterate) -> None:
        """Consider a point. Whatever loss led there, its margin ranks it."""
        place = self.place(point)
        margins = self.goal[place].margins(point.outputs)
        self.margins[place] = self.margins[place].fmin(margins)
        if point.gradient is not None:
            self.gradients[place] += torch.where(linf.size(point.gradient) > NEGLIGIBLE, 1, -1)
        super().offer(replace(point, loss=margins.amin(1)))


class Cascade:
    """The stages, following one form of the model.

    Args:
        group: the inputs, which are given the examples that are found.
        surrogate: the form of the model that the searches follow.
        fast: whether they may follow a quicker form of it.
        advance: is told how many passes through the model each step takes.
    """

    def __init__(
        self, group: Group, surrogate: Function, fast: bool, advance: Advance = lambda _: None
    ) -> None:
        self.group, self.advance, self.passes = group, advance, 0
        self.problem = group.problem(surrogate, fast)
        self.margins = torch.full_like(self.problem.clean, math.inf)
        """For each input, the least margin over each class so far."""

    def run(self, plan: Sequence[Stage], eligible: Tensor | bool = True) -> None:
        """Run each stage on the eligible inputs that are left."""
        improved = True
        for stage in stages.suited(tuple(plan), self.problem.norm):
            if stage.follows and not improved:
                continue
            improved = False
            for _ in range(1 + stage.restarts):
                left = self.group.active & eligible
                improved |= self._sweep(stage, left.nonzero()[:, 0])
                if (left & ~self.group.robust).sum() <= WORTH_A_RESTART * left.sum():
                    break

    def shrink(self, with_gradients: bool) -> None:
        """Make the examples smaller, so that their distances bound the accuracy at any budget.

        It takes about as many passes as the attacks took.
        """
        group, fooled = self.group, (self.group.stage >= 0).nonzero()[:, 0]
        passes = self.passes // max(1, len(fooled))
        for rows in fooled.split(group.probe.search_size) if len(fooled) else ():
            smaller = shrink(self._batch(rows, None), group.best[rows], passes, with_gradients)
            group.judge(rows, smaller, stage=None)

    def _sweep(self, stage: Stage, left: Tensor) -> bool:
        """Go down the ranking while attempts succeed. Says whether the stage is doing well."""
        rows, aims = self._ranking(stage, left)
        done, planned, improved = 0, max(FEWEST, math.ceil(stage.attempts * len(left))), False
        while done < planned:
            waiting = done + self.group.robust[rows[done:planned]].nonzero()[:, 0]
            if not len(waiting):
                break
            # Equal batches, since a small last one would take as many steps as the others.
            batch = waiting.tensor_split(math.ceil(len(waiting) / self.group.probe.search_size))[0]
            fooled, better = self._attempt(stage, rows[batch], aims[batch])
            done = int(batch[-1]) + 1
            improved |= bool(fooled.any()) or mean(better) > OFTEN
            if fooled.any():
                planned = max(planned, 2 * (int(batch[fooled][-1]) + 1))
        return improved

    def _ranking(self, stage: Stage, left: Tensor) -> tuple[Tensor, Tensor]:
        """The input and the wrong class of every possible attempt, the smallest margin first."""
        wrong = self.margins.shape[1] - 1 - (self.group.probe.reject is not None)
        margins, aims = self.margins[left].topk(min(max(1, stage.classes), wrong), largest=False)
        order = margins.flatten().argsort(stable=True)
        if stage.near_misses:
            assert isinstance(self.problem.goal, Evasion)
            clean = self.problem.goal.margins(self.problem.clean)[left].amin(1, keepdim=True)
            near = (margins < NEAR_MISS * clean).flatten()
            order = order[near[order]].repeat_interleave(stage.near_misses)
        return left[order // margins.shape[1]], aims.flatten()[order]

    def _attempt(self, stage: Stage, rows: Tensor, aims: Tensor) -> tuple[Tensor, Tensor]:
        """One batch of attempts. Says which fooled the model, and which beat the best point."""
        group, batch = self.group, self._batch(rows, aims if stage.classes else None)
        attempts = Attempts(batch)
        for point in stage.search(batch, group.best[rows] - batch.x, stage.steps):
            attempts.offer(point)
        if not self._quick_form_agrees(attempts.x):
            self.problem = self.problem.unaccelerated()
            return self._attempt(stage, rows, aims)
        return self._merge(stage, rows, attempts)

    def _merge(self, stage: Stage, rows: Tensor, attempts: Attempts) -> tuple[Tensor, Tensor]:
        """Note what the attempts have shown, and have the best on each input judged."""
        group, earlier = self.group, self.margins[rows].amin(1)
        group.blind[rows[attempts.gradients > 0]] = False
        places = rows[:, None].expand_as(attempts.margins)
        self.margins.scatter_reduce_(0, places, attempts.margins.nan_to_num(math.inf), "amin")
        better = attempts.success | (attempts.loss < earlier)
        chosen = _best_of_each(rows, attempts.loss.masked_fill(attempts.success, -math.inf), better)
        fooled = torch.zeros_like(better)
        if len(chosen):
            stage_number = stages.names(self.problem.norm).index(stage.name)
            judged = group.judge(rows[chosen], attempts.x[chosen], stage_number)
            group.best[rows[chosen]], fooled[chosen] = judged
        return fooled, better

    def _batch(self, rows: Tensor, aims: Tensor | None) -> Problem:
        """Attempts on these inputs, which may repeat. The model as it is confirms a success."""
        batch, probe = self.problem[rows], self.group.probe
        assert isinstance(batch.goal, Evasion)
        return replace(
            batch.with_goal(batch.goal.towards(aims)),
            rows=torch.arange(len(rows), device=rows.device),
            judge=batch.judge if probe.random else probe.logits,
            observe=self._count,
        )

    def _count(self, point: Iterate) -> None:
        self.passes += len(point.rows)
        self.advance(len(point.rows))

    def _quick_form_agrees(self, x: Tensor) -> bool:
        problem = self.problem
        return problem.model is problem.judge or agrees(problem, problem.model(x), problem.judge(x))


def attack(group: Group, fast: bool, advance: Advance) -> None:
    """Every stage on each surrogate, queries wherever no gradient was of use, and shrinking."""
    probe, cascades = group.probe, []
    if not group.active.any():
        return
    for surrogate in probe.surrogates:
        if group.active.any():
            cascades.append(Cascade(group, surrogate, fast, advance))
            cascades[-1].run(stages.WITH_GRADIENTS + stages.MASKING_CHECK)
    if (group.active & group.blind).any():
        cascades.append(Cascade(group, probe.scores, fast, advance))
        cascades[-1].run(stages.WITHOUT_GRADIENTS, eligible=group.blind)
    if not probe.random:  # a smaller example would fool a random model less often
        cascades[0].shrink(with_gradients=bool(probe.surrogates))


def _best_of_each(rows: Tensor, loss: Tensor, wanted: Tensor) -> Tensor:
    """Among the wanted attempts, the position of the one with the least loss on each input."""
    order = loss.argsort(descending=True, stable=True)
    order = order[wanted[order]]
    last = dict(zip(rows[order].tolist(), order.tolist(), strict=True))
    return rows.new_tensor(sorted(last.values()))
