"""Planting a backdoor in a training set, and measuring it."""

from collections.abc import Callable

import torch
from torch import Tensor

from advml.attacks.pgd import pgd
from advml.core import checks
from advml.core.model import Network, wrapped
from advml.poisoning.datasets import Data, Poisoned, as_dataset, number_of_rows, tensors
from advml.poisoning.retraining import PoisoningResult, Train, retrain

Stamp = Callable[[Tensor], Tensor]
"""From a batch on the CPU to the same batch with a trigger, as a ``Trigger`` is."""


def plant(
    data: Data,
    trigger: Stamp,
    *,
    target: int,
    fraction: float = 0.01,
    clean_label: bool = False,
    surrogate: Network | None = None,
    eps: float | None = None,
    norm: str = "linf",
    seed: int = 0,
) -> Poisoned:
    """Add a trigger to random rows of other classes, and label them ``target`` (Gu et al., 2017).

    Args:
        data: The training set, which is not changed.
        trigger: A :class:`Trigger`, or any function from a batch to the batch with a trigger.
        target: The class that the trigger is to produce.
        fraction: The fraction of the whole set to poison.
        clean_label: Poison rows of class ``target`` instead, so that no label changes.
        surrogate: With ``clean_label``, a classifier for the same task. Those rows are first
            perturbed by PGD against it, so that training must rely on the trigger (Turner et al.,
            2019). The inputs must then lie in [0, 1].
        eps: The budget of that perturbation.
        norm: Its norm, as for :func:`advml.pgd`.
        seed: Chooses the rows.
    """
    if (surrogate is None) != (eps is None) or (eps is not None and not clean_label):
        raise ValueError("Give surrogate= and eps= together, and only with clean_label=True.")
    data = as_dataset(data)
    x, y = tensors(data, copy=False)
    if not (own := y == checks.count(target, "target", least=0)).any():
        raise ValueError(f"No row has the class {target}. The labels run up to {int(y.max())}.")
    count, candidates = number_of_rows(fraction, len(y)), (own == clean_label).nonzero()[:, 0]
    if count > len(candidates):
        raise ValueError(
            f"fraction={fraction:g} is {count} rows, but only {len(candidates)} are "
            f"{'in' if clean_label else 'outside'} class {target}. Lower the fraction."
        )
    order = torch.randperm(len(candidates), generator=torch.Generator().manual_seed(seed))
    rows = candidates[order[:count]]
    x = x[rows]
    if surrogate is not None and eps is not None:
        with wrapped(surrogate) as call:
            call.first_call(x[:1].to(call.device))
        result = pgd(surrogate, x.to(call.device), y[rows], eps=eps, norm=norm, seed=seed)
        x = result.adversarial.cpu()
    return Poisoned(data, rows, _stamped(trigger, x), target)


def backdoor(
    train: Train,
    poisoned: Poisoned,
    test: Data,
    trigger: Stamp,
    *,
    target: int,
    clean_model: Network | None = None,
    seed: int = 0,
) -> PoisoningResult:
    """Train a new model on a poisoned set, and measure its backdoor beside a clean control.

    A success is a test input of another class that is classified as ``target`` once it has the
    trigger. Inputs of class ``target`` are left out, since they would count without any attack.

    Args:
        train: ``train(dataset, seed)`` builds a new model, trains it and returns it.
        poisoned: The training set, as :func:`plant` returns it.
        test: Correctly labelled data that training does not use.
        trigger: The trigger to use at test time. It may be stronger than the planted one.
        target: The class that the trigger is to produce.
        clean_model: A model trained on the original set, which saves training the control.
        seed: For both trainings.
    """
    x, y = tensors(test)
    if not (others := y != checks.count(target, "target", least=0)).any():
        raise ValueError(f"Every test input has the class {target}. Give inputs of other classes.")
    if isinstance(poisoned, Poisoned) and len(poisoned.y) and not (poisoned.y == target).any():
        raise ValueError(
            f"target={target}, but the poison has the labels {poisoned.y.unique().tolist()}. "
            "Pass the target that plant was given."
        )
    targets = _stamped(trigger, x[others]), torch.full_like(y[others], target)
    return retrain(
        train,
        poisoned,
        (x, y),
        targets=targets,
        clean_model=clean_model,
        attack="Backdoor",
        seed=seed,
    )


def _stamped(trigger: Stamp, x: Tensor) -> Tensor:
    stamped = trigger(x.clone()) if callable(trigger) else None
    if not isinstance(stamped, Tensor) or stamped.shape != x.shape:
        raise TypeError(
            "trigger must be a function from a batch to a tensor of the same shape, such as "
            "Trigger.patch(x.shape[1:]) or Trigger(mask, pattern)."
        )
    if stamped.equal(x):
        raise ValueError("The trigger changes no input. Check that its mask is not 0 everywhere.")
    return stamped
