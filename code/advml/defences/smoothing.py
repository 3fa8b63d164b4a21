"""Randomised smoothing (Cohen et al., 2019): a vote under noise, with a certified L2 radius.

The smoothed classifier answers with the class that the model is most likely to give when Gaussian
noise is added to the input. Every guarantee here is about that classifier, not the model itself.
"""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Unpack

import torch
from torch import Tensor

from advml.attacks.expectation import Expected, through
from advml.attacks.pgd import last
from advml.core import checks
from advml.core.attack import Attack, Found
from advml.core.boundary import Options, lists_options
from advml.core.descent import descend
from advml.core.devices import batch_size as usual_batch_size
from advml.core.goals import Classification
from advml.core.model import Network
from advml.core.norms import l2
from advml.core.problem import Problem
from advml.core.result import Result
from advml.core.rows import mean
from advml.core.rules import Steepest
from advml.core.spaces import Ball
from advml.core.threats import Budget
from advml.defences.binomial import lower_bound, tie_p_value
from advml.defences.voting import NoiseSampler, checked_samples, sampling

ABSTAIN = -1
"""Stands in for a class where the vote was too close to call."""

EARLY = 0.02
"""The fraction of ``alpha`` that :func:`predict` spends on the tests before its last."""


@dataclass(frozen=True, repr=False, eq=False)
class Certificate:
    """What :func:`certify` found. Every tensor has one entry per input, on the device of ``x``."""

    prediction: Tensor
    """The smoothed classifier's answer, or :data:`ABSTAIN`."""
    radius: Tensor
    """The answer is the same at any smaller L2 distance, be it right or wrong. 0 if abstaining."""
    probability: Tensor
    """The lower bound on the chance that the model gives the chosen class under noise."""
    alpha: float
    """For each input, the most that the chance of a false certificate can be."""

    def accuracy(self, y: Any, radius: float = 0) -> float:
        """The fraction of all inputs that are given the class ``y`` and certified to ``radius``."""
        checks.one_per_input(y, self.radius, "y")
        right = self.prediction == torch.as_tensor(y).to(self.prediction).reshape(len(self.radius))
        return mean(right & (self.radius > radius))

    def __repr__(self) -> str:
        radii = self.radius[self.prediction != ABSTAIN]
        median = f"; median L2 radius {radii.median():.3g}" if len(radii) else ""
        return (
            f"Certified {len(radii)} of {len(self.radius)} inputs{median}. "
            f"Each certificate is false with probability at most {self.alpha:g}."
        )


def predict(
    model: Network,
    x: Any,
    *,
    sigma: float,
    samples: int = 1000,
    alpha: float = 0.001,
    seed: int | None = None,
    batch_size: int | None = None,
    fast: bool = True,
) -> Tensor:
    """The smoothed classifier's answer for each input, or :data:`ABSTAIN` if the vote is close.

    The chance of any other answer is at most ``alpha``. The arguments are those of :func:`certify`.
    A clear vote ends early: ``samples`` is the most copies that an input gets.
    """
    tests = _tests(samples, alpha)
    with sampling(model, x, sigma, seed, batch_size, fast) as sampler:
        return _sequential_vote(sampler, sampler.x, tests)


def _tests(samples: int, alpha: float) -> dict[int, float]:
    """After how many votes the lead is tested, and at what level. The levels sum to ``alpha``."""
    if 2 * 0.5 ** checked_samples(samples, alpha) > alpha:
        raise ValueError(_too_few(samples, alpha / 2))
    first = math.ceil(-math.log2(EARLY * alpha)) + 4  # enough if the votes are unanimous
    early = [first << doublings for doublings in range((samples // first).bit_length() - 1)]
    levels = {count: EARLY * alpha / len(early) for count in early}
    return levels | {samples: alpha - sum(levels.values())}


def _sequential_vote(sampler: NoiseSampler, x: Tensor, tests: dict[int, float]) -> Tensor:
    """Each input's answer from the first test that it passes. The others get more votes."""
    answers, voter = torch.full((len(x),), ABSTAIN, device=x.device), sampler.quick
    counts = answers.new_zeros(len(x), sampler.classes)
    for before, total in pairwise([0, *tests]):
        active = answers == ABSTAIN
        counts[active] += sampler.votes(total - before, x[active])
        if before and sampler.quick is not voter:  # the earlier votes were from a faulty quick form
            return _sequential_vote(sampler, x, tests)
        voter, (top, classes) = sampler.quick, counts[active].topk(2)
        clear = [tie_p_value(first, second) <= tests[total] for first, second in top.tolist()]
        answers[active] = classes[:, 0].where(active.new_tensor(clear), ABSTAIN)
    return answers


def certify(
    model: Network,
    x: Any,
    *,
    sigma: float,
    samples: int = 10_000,
    selection: int = 100,
    alpha: float = 0.001,
    seed: int | None = None,
    batch_size: int | None = None,
    fast: bool = True,
) -> Certificate:
    """Find each input's smoothed class, and an L2 radius within which it cannot change.

    Args:
        model: A module or function from inputs to logits, with any normalisation inside it. One
            that was trained with the same noise gives useful certificates. The votes must be
            independent: a random model gets one noisy copy in each call, which is slower, and one
            whose answer depends on its batch is refused.
        x: A batch of inputs.
        sigma: The noise's standard deviation, in the units of ``x``. Noisy copies are not clipped.
        samples: Noisy copies of each input for the bound. With the default ``alpha``, the radius
            is at most ``2.46 * sigma`` from 1,000 and ``3.20 * sigma`` from 10,000.
        selection: Other noisy copies, which choose the class to be bounded.
        alpha: For each input, the most that the chance of a false certificate may be.
        seed: Makes the result repeatable, and leaves the global random state as it was. The
            guarantee assumes noise that the attacker cannot foresee, so fix no seed in service.
        batch_size: Noisy copies in one pass, which bounds the memory; by default, to suit ``x``.
        fast: On a CPU, fold batch norm into the convolutions and use a quicker memory layout,
            still in float32. One batch in 32 is compared with the model as it is, and if they
            differ by more than rounding the vote starts again on that. ``False`` always uses it.
    """
    checked_samples(selection, alpha, "selection")
    if 0.5 ** checked_samples(samples, alpha) >= alpha:
        raise ValueError(_too_few(samples, alpha))
    with sampling(model, x, sigma, seed, batch_size, fast) as sampler:
        return choose_then_bound(sampler, selection, samples, alpha)


def choose_then_bound(
    sampler: NoiseSampler, selection: int, samples: int, alpha: float
) -> Certificate:
    """Choose a class with one sample of noise, and bound its probability with another."""
    chosen = sampler.votes(selection).argmax(1)
    wins = sampler.votes(samples).gather(1, chosen[:, None])[:, 0]
    bounds = [lower_bound(count, samples, alpha) for count in wins.tolist()]
    p = torch.tensor(bounds, dtype=torch.float64)
    radius = (sampler.sigma * torch.special.ndtri(p)).clamp(min=0)
    prediction = torch.where((p > 0.5).to(chosen.device), chosen, ABSTAIN)
    return Certificate(prediction, _rounded_down(radius, chosen), _rounded_down(p, chosen), alpha)


@lists_options
def attack(
    model: Network,
    x: Any,
    y: Any,
    *,
    sigma: float,
    eps: Any,
    steps: int = 20,
    draws: int = 16,
    samples: int = 1000,
    alpha: float = 0.001,
    **options: Unpack[Options],
) -> Result:
    """L2 PGD on the smoothed classifier, through its noise (after Salman et al., 2019).

    ``before``, ``after`` and ``success`` come from :func:`predict`, on noise that the search never
    saw. An abstention shows as :data:`ABSTAIN` and is not counted as a success. The goal is fixed.

    Args:
        model: The model that votes, as for :func:`certify`.
        x: A batch of inputs.
        y: The classes to drive the vote away from.
        sigma: The noise's standard deviation, in the units of ``x``.
        eps: The L2 budget: one number, or one per input.
        steps: How many steps to take.
        draws: New noisy copies of each input at each step, in pairs with opposite noise.
        samples: As for :func:`predict`.
        alpha: As for :func:`predict`.
    """
    if y is None or options.get("goal") is not None:
        raise ValueError("This attack needs labels y, such as predict gives, and takes no goal.")
    steps, draws = checks.count(steps, "steps"), checks.count(draws, "draws")
    tests = _tests(samples, alpha)

    def with_noise(copies: Tensor) -> Tensor:
        # Opposite pairs (antithetic sampling) make the mean gradient less noisy.
        noise = torch.randn_like(copies.unflatten(0, (-1, draws))[:, ::2])
        return copies + sigma * torch.cat([noise, -noise], 1)[:, :draws].flatten(0, 1)

    def search(problem: Problem) -> Found:
        goal = problem.goal
        assert isinstance(goal, Classification)
        noisy = through(problem, with_noise, draws).with_goal(SoftVote(goal))
        # Steps that shrink as 1 / t average the gradients, with more weight on the later ones.
        sizes = problem.eps[:, None] * 2 / torch.arange(2, steps + 2).to(problem.x)
        ball, start = Ball(l2, problem.eps), torch.zeros_like(problem.x)
        fast = options.get("fast", True)
        with sampling(problem.judge, problem.x, sigma, None, None, fast) as sampler:
            x = problem.deliver(last(descend(noisy, ball, Steepest(l2), start, sizes)).x)
            both = _sequential_vote(sampler, torch.cat([problem.x, x]), tests)
        before, after = both.chunk(2)
        met = {"already": _meets(goal, before), "success": _meets(goal, after)}
        return Found(x, {"before": before, "after": after, **met})

    size = options.get("batch_size") or max(1, usual_batch_size(torch.as_tensor(x)) // draws)
    options["batch_size"] = size
    through_noise = Attack(
        "PGD through the noise", search, Budget(l2, eps), steps + 1, result=Voted
    )
    return through_noise.run(model, x, y, options)


class Voted(Result):
    """A :class:`~advml.Result` that was judged by a vote, which may abstain."""

    def summary(self) -> str:
        """The outcome, and how often the attack left the vote too close to call."""
        ties = int((self.counted & (self.after == ABSTAIN)).sum())
        note = f" On {ties} the classifier abstains, which is not counted as a success."
        return super().summary() + (note if ties else "")


class SoftVote(Expected):
    """The log-odds of the label in a vote that has a gradient: the mean of the probabilities."""

    goal: Classification

    def loss(self, outputs: Tensor) -> Tensor:
        log_p = self.over(self.goal.logits, outputs).log_softmax(2)
        own, others = self.goal.split(log_p.logsumexp(1))
        return self.goal.sign * (own - others.logsumexp(1))


def _meets(goal: Classification, answers: Tensor) -> Tensor:
    if goal.target is not None:
        return answers == goal.target
    return (answers != goal.y) & (answers != ABSTAIN)


def _rounded_down(values: Tensor, like: Tensor) -> Tensor:
    """Lower bounds, moved to another device in float32, since it may have no float64."""
    return values if like.is_cpu else (values * (1 - 1e-7)).float().to(like.device)


def _too_few(samples: int, chance: float) -> str:
    return (
        f"With samples={samples}, even a unanimous vote could be luck, so every input would be an "
        f"abstention. Pass at least {math.floor(-math.log2(chance)) + 1}, or a larger alpha."
    )
