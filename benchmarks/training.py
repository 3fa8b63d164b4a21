"""Adversarial training against a plain loop on torchattacks, on other people's networks."""

import copy
import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
import torchattacks
from torch import Tensor, nn
from torchvision.models import mobilenet_v2

import advml
from advml.defences import adversarial_training
from advml.fitting import Shuffled
from benchmarks import subjects
from benchmarks.measure import one_thread


class Setting(NamedTuple):
    model: Callable[[], nn.Module]
    data: str
    eps: float
    batches: int
    scored: int
    """Test images. A run that is too short to learn anything is only timed."""


# A run from trained weights becomes robust sooner than one from random weights.
NETWORKS = {
    "plain_cnn": Setting(partial(subjects.model, "plain_cnn"), "mnist", 0.15, 50, 500),
    "resnet18": Setting(
        partial(subjects.model, "resnet18", num_classes=10), "cifar10", 4 / 255, 40, 500
    ),
    "mobilenet_v2": Setting(partial(mobilenet_v2, num_classes=10), "cifar10", 4 / 255, 10, 0),
}
BATCH, STEPS, LR = 64, 7, 1e-3

Train = Callable[[nn.Module, Shuffled, float], nn.Module]


def plain_loop(model: nn.Module, loader: Shuffled, eps: float) -> nn.Module:
    """One epoch with our optimiser, schedule and step size, so that only the speed differs."""
    model = copy.deepcopy(model).train()
    attack = torchattacks.PGD(model, eps, 2 * eps / STEPS, STEPS)
    optimiser = torch.optim.AdamW(model.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, LR, len(loader))
    for x, y in loader:
        loss = F.cross_entropy(model(attack(x, y)), y)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
    return model.eval()


def ours(model: nn.Module, loader: Shuffled, eps: float) -> nn.Module:
    return adversarial_training(model, loader, eps=eps, steps=STEPS, epochs=1, lr=LR)


def run() -> dict[str, Any]:
    """Every run's processor time on one thread, and its accuracy under torchattacks' PGD-10."""
    return {name: race(name) for name in NETWORKS}


def race(name: str) -> dict[str, Any]:
    with one_thread():
        runs = {"ours": _measure(name, ours), "peer": _measure(name, plain_loop)}
    return {"batches": NETWORKS[name].batches, **runs}


def _measure(name: str, train: Train) -> dict[str, Any]:
    make, data, eps, batches, scored = NETWORKS[name]
    load = getattr(advml.data, data)
    torch.manual_seed(0)
    model, (x, y) = make(), load(batches * BATCH, "train")
    train(model, Shuffled(x[:BATCH], y[:BATCH], BATCH), eps)  # the first call imports modules
    torch.manual_seed(0)
    started = time.process_time()
    model = train(model, Shuffled(x, y, BATCH), eps)
    run = {"seconds": time.process_time() - started}
    run |= _accuracies(model, eps, *load(scored, "test")) if scored else {}
    print(f"  {name:14}{train.__name__:12}{run}", flush=True)
    return run


def _accuracies(model: nn.Module, eps: float, x: Tensor, y: Tensor) -> dict[str, float]:
    right, judge = advml.training.predictions(model, x) == y, torchattacks.PGD(model, eps, eps / 4)
    batches = zip(x[right].split(128), y[right].split(128), strict=True)
    robust = sum(int((model(judge(x, y)).argmax(1) == y).sum()) for x, y in batches)
    return {"clean": float(right.float().mean()), "robust": robust / len(x)}
