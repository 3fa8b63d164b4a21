"""Certification against ART's randomised smoothing, with the same numbers of noisy copies.

Neither side uses bfloat16. ART is timed at its default batch size and at a larger one.
"""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from art.estimators.certification.randomized_smoothing import PyTorchRandomizedSmoothing
from torch import Tensor, nn

from advml.core.rows import mean
from advml.defences import smoothing
from benchmarks import subjects
from benchmarks.domains import Race, efforts
from benchmarks.measure import one_thread

SELECTION, ALPHA, ROUNDS = 100, 0.001, 2

JOBS = {
    "one digit": ("mnist_robust", 1, 1000, 0.25),
    "digits": ("mnist_robust", 10, 2000, 0.25),
    "ResNet-20": ("cifar_noisy", 2, 2000, 0.25),
    "ResNet-18, 64 pixels": ("resnet18", 1, 1000, 0.02),
}
"""The model, the number of inputs, the noisy copies of each, and a noise that the model bears."""

Certify = Callable[[nn.Module, Tensor, int, float], tuple[Any, Any]]


def ours(
    model: nn.Module, x: Tensor, samples: int, sigma: float, fast: bool = True
) -> tuple[Any, Any]:
    settings: Any = {"sigma": sigma, "selection": SELECTION, "alpha": ALPHA, "fast": fast}
    found = smoothing.certify(model, x, samples=samples, seed=0, **settings)
    return found.prediction.numpy(), found.radius.numpy()


def for_art(model: nn.Module, x: Tensor, samples: int, sigma: float) -> Any:
    shape, classes = tuple(x.shape[1:]), model(x[:1]).shape[1]
    settings = {"sample_size": samples, "scale": sigma, "alpha": ALPHA, "device_type": "cpu"}
    return PyTorchRandomizedSmoothing(model, nn.CrossEntropyLoss(), shape, classes, **settings)


def art(
    model: nn.Module, x: Tensor, samples: int, sigma: float, batch_size: int
) -> tuple[Any, Any]:
    np.random.seed(0)
    return for_art(model, x, SELECTION, sigma).certify(x.numpy(), samples, batch_size)


def prediction(subject: str, count: int, samples: int = 1000, sigma: float = 0.25) -> Race:
    """Quality is the accuracy, in which an abstention is an error."""
    model, (x, y) = subjects.model(subject), subjects.inputs(subject, count)

    def theirs(samples: int) -> Tensor:
        answers = torch.tensor(for_art(model, x, samples, sigma).predict(x.numpy(), batch_size=32))
        return answers.argmax(1).where(answers.any(1), smoothing.ABSTAIN)

    def ours(samples: int) -> Tensor:
        return smoothing.predict(model, x, sigma=sigma, samples=samples, alpha=ALPHA)

    return Race(
        "ART",
        efforts("copies", theirs, samples),
        efforts("copies", ours, samples),
        lambda answers: mean(answers == y),
    )


CONTENDERS: dict[str, Certify] = {
    "advml": ours,
    "advml, fast=False": partial(ours, fast=False),
    "ART": partial(art, batch_size=32),
    "ART, batches of 128": partial(art, batch_size=128),
}


def race(name: str) -> dict[str, Any]:
    subject, count, samples, sigma = JOBS[name]
    model, (x, y) = subjects.model(subject), subjects.inputs(subject, count)
    runs: dict[str, dict[str, float]] = {}
    for method, certify in [*CONTENDERS.items()] * ROUNDS:
        started = time.process_time()
        prediction, radius = certify(model, x, samples, sigma)
        seconds, correct = time.process_time() - started, prediction == y.numpy()
        seconds = min(seconds, runs[method]["seconds"]) if method in runs else seconds
        runs[method] = {"seconds": seconds, "correct": correct.mean(), "radius": radius.mean()}
        print(f"  {name:22}{method:21}{seconds:7.2f} s {radius.mean():6.3f}", flush=True)
    return {"job": name, "inputs": count, "samples": samples, "runs": runs}


def run() -> list[dict[str, Any]]:
    """Every run's least processor time on one thread, its accuracy and its mean radius."""
    with one_thread():
        return [race(name) for name in JOBS]
