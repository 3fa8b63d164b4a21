"""Membership inference: was this example in the training set?"""

import math
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import Subset

from advml.core import checks
from advml.core.devices import seeded
from advml.core.logits import as_classes
from advml.core.model import Network
from advml.core.progress import Progress
from advml.poisoning.datasets import Data, Poisoned, as_dataset, tensors
from advml.poisoning.retraining import Train, logits_of, trained
from advml.privacy.leakage import Leakage
from advml.stats import wilson

OWN_VARIANCE = 32
"""From this many shadow models on one side, each example has a variance of its own."""


def loss_attack(model: Network, members: Data, non_members: Data) -> Leakage:
    """Guess that the examples with the lowest loss are members (Yeom et al., 2018).

    It needs no training, and it misses most of what :func:`lira` finds. The score is the log-odds
    of the label, which orders examples as the loss does but is not rounded to zero.

    Args:
        model: A module or function from inputs to logits or probabilities.
        members: Examples that it was trained on: a ``Dataset``, or a pair ``(x, y)``.
        non_members: Examples from the same distribution that it was not trained on.
    """
    x, y, member = _pool(members, non_members)
    scores = _log_odds(logits := logits_of(model, x), y)
    doubts = "It is a weak attack: run advml.privacy.lira too." + _data_doubts(logits, x, y, member)
    return Leakage("Loss attack", scores, member, doubts=doubts)


def lira(
    model: Network,
    members: Data,
    non_members: Data,
    train: Train,
    *,
    shadows: int = 16,
    seed: int = 0,
) -> Leakage:
    """Measure what a model leaks, by the likelihood ratio attack (Carlini et al., 2022).

    Each shadow model is trained on a random part of both sets, about as large as ``members``.
    Apart from that size, the attack does not use which examples are members.

    Args:
        model: A module or function from inputs to logits or probabilities.
        members: Its whole training set: a ``Dataset``, or a pair ``(x, y)``. Random transforms
            are drawn only once, so put any augmentation in ``train``.
        non_members: Examples from the same distribution that it was not trained on. At least
            1,000 are needed to measure a false positive rate of 1% well.
        train: ``train(dataset, seed)`` builds a new model, trains it as ``model`` was trained,
            and returns it. Its ``Dataset`` has items of the same form as those of ``members``.
        shadows: How many times to call ``train``, at least 4. More make a stronger attack.
        seed: Fixes the parts and the seeds for ``train``. The global random state is kept.
    """
    checks.count(shadows, "shadows", least=4)
    x, y, member = _pool(members, non_members)
    observed = _log_odds(logits := logits_of(model, x), y)
    times = min(max(round(shadows * int(member.sum()) / len(x)), 2), shadows - 2)
    with seeded(seed):
        inside = torch.rand(shadows, len(x)).argsort(0) < times
        seeds = torch.randint(2**31, (shadows,)).tolist()
    form = Subset(as_dataset(members), [0])
    scores: list[Tensor] = []
    with Progress("Shadow models", shadows) as progress:
        for rows, own_seed in zip(inside, seeds, strict=True):
            part = Poisoned(form, torch.arange(int(rows.sum())), x[rows], y[rows])
            shadow = trained(train, part, own_seed)
            if not scores and (shadow is model or _changed(model, x, y, observed)):
                raise ValueError(
                    "train returned or changed the model under test. It must build a new model "
                    "each time, or start from copy.deepcopy(pretrained)."
                )
            scores.append(log_odds(shadow, x, y))
            progress.advance()
    shadow_scores = torch.stack(scores)
    ratio = likelihood_ratio(observed, shadow_scores, inside)
    doubts = _doubts(observed, shadow_scores, inside, member) + _data_doubts(logits, x, y, member)
    baseline = Leakage("Loss attack", observed, member)
    return Leakage("LiRA", ratio, member, baseline, doubts.strip())


def likelihood_ratio(observed: Tensor, shadows: Tensor, inside: Tensor) -> Tensor:
    """LiRA's score, for shadow models that you have trained yourself.

    It is the log of the ratio of two normal densities, fitted to the models that were and were not
    trained on the example. With fewer than 32 models on a side, all examples share its variance.

    Args:
        observed: The log-odds of each example's label under the target model, of shape ``(n,)``.
        shadows: The same under each shadow model, of shape ``(models, n)``.
        inside: Whether each model was trained on each example, of the same shape.
    """
    if inside.shape != shadows.shape or shadows.shape[1:] != observed.shape:
        raise ValueError("observed must have shape (n,), and shadows and inside (models, n).")
    observed, inside = observed.cpu().double(), inside.cpu().bool()
    within, without = (_normal(shadows.cpu().double(), side) for side in (inside, ~inside))
    return within.log_prob(observed) - without.log_prob(observed)


def log_odds(model: Network, x: Tensor, y: Tensor) -> Tensor:
    """log(p / (1 - p)) for the probability p of each label, computed from the logits.

    Where p is exactly 0 or 1, as it often is for a forest, the result lies just beyond the finite
    values. An extreme value would dominate the variances that LiRA fits.
    """
    return _log_odds(logits_of(model, x), y)


def _log_odds(logits: Tensor, y: Tensor) -> Tensor:
    zero = (logits - math.log(torch.finfo(logits.dtype).tiny)).abs() < 1e-4  # how 0 was read
    logits = logits.double().masked_fill(zero, -torch.inf)
    index = as_classes(y, logits, "The data")[:, None]
    odds = logits.gather(1, index)[:, 0] - logits.scatter(1, index, -torch.inf).logsumexp(1)
    least, most = odds.nan_to_num(0, 0, 0).aminmax()
    return odds.nan_to_num(0, posinf=float(most) + 1, neginf=float(least) - 1)


def _normal(shadows: Tensor, chosen: Tensor) -> Any:
    """For each example, a normal distribution fitted to the chosen models."""
    count = chosen.sum(0)
    if count.min() < 2:
        raise ValueError("Each example must be inside at least two models, and outside two.")
    mean = (shadows * chosen).sum(0) / count
    variance = ((shadows - mean) * chosen).square().sum(0) / (count - 1)
    if count.min() < OWN_VARIANCE:
        variance = variance.mean()
    return torch.distributions.Normal(mean, variance.sqrt().clamp(min=1e-6))


def _pool(members: Data, non_members: Data) -> tuple[Tensor, Tensor, Tensor]:
    (x, y), (other_x, other_y) = tensors(members, copy=False), tensors(non_members, copy=False)
    if x.shape[1:] != other_x.shape[1:]:
        raise ValueError(
            f"Members have shape {tuple(x.shape[1:])} but non-members {tuple(other_x.shape[1:])}. "
            "Prepare both sets in the same way."
        )
    member = torch.arange(len(x) + len(other_x)) < len(x)
    return torch.cat([x, other_x.to(x)]), torch.cat([y, other_y]), member


def _changed(model: Network, x: Tensor, y: Tensor, before: Tensor) -> bool:
    return not log_odds(model, x, y).allclose(before, rtol=1e-2, atol=1e-2)


def _doubts(observed: Tensor, shadows: Tensor, inside: Tensor, member: Tensor) -> str:
    """Whether the model behaves like the shadow models that had the same examples."""
    expected = _normal(shadows, inside == member)
    near = ((observed - expected.loc) / expected.scale).square().mean().sqrt() < 2
    # Shadow models that ignore their data are near the model too, but favour none of their rows.
    gap = observed[member].mean() - observed[~member].mean()
    error = observed.std() * (1 / member.sum() + 1 / (~member).sum()).sqrt()
    own_gap = shadows[inside].mean() - shadows[~inside].mean()
    if near and not (gap > 3 * error and own_gap < gap / 4):
        return ""
    return (
        " The shadow models behave unlike the model, which weakens the attack. Check that train "
        "repeats its training on the dataset that it is given, and that members is the whole "
        "training set."
    )


def _data_doubts(logits: Tensor, x: Tensor, y: Tensor, member: Tensor) -> str:
    """Signs that the two sets are not the model's training set and others like it."""
    return _unlearnt(logits[member], y[member]) + _unlike(y, member) + _repeats(x, member)


def _unlearnt(logits: Tensor, y: Tensor) -> str:
    right = logits.argmax(1) == y
    if len(y.unique()) < 2 or wilson(int(right.sum()), len(y))[0] > y.bincount().max() / len(y):
        return ""
    return (
        f" The model is right on {right.float().mean():.0%} of the members, which is not clearly "
        "better than one answer for all. Check their labels and their preprocessing."
    )


def _unlike(y: Tensor, member: Tensor) -> str:
    """A chi-squared test, at about one false alarm in 10,000, of the classes in the two sets."""
    totals, share = y.bincount(), member.double().mean()
    excess = y.bincount(member.double() - share)[totals > 0]
    statistic = (excess.square() / (totals[totals > 0] * share * (1 - share))).sum()
    freedom = statistic.new_tensor(max(len(excess) - 1, 1))
    if torch.special.gammaincc(freedom / 2, statistic / 2) < 1e-4:
        return (
            " Members and non-members have different proportions of the classes, which can look "
            "like leakage or hide it. Shuffle the data before you split it."
        )
    return ""


def _repeats(x: Tensor, member: Tensor) -> str:
    keys = torch.tensor([hash(row.tobytes()) for row in x.float().numpy()])
    if not (count := int(torch.isin(keys[~member], keys[member]).sum())):
        return ""
    return f" {count:,} non-members are copies of members, which hides leakage. Remove them."
