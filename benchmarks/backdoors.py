"""Backdoors against ART: the two checks of a training set, and clean-label planting.

ART's Neural Cleanse runs on Keras only, so it is not here.
"""

import logging
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from art.attacks.poisoning import PoisoningAttackBackdoor, PoisoningAttackCleanLabelBackdoor
from art.defences.detector.poison import ActivationDefence, SpectralSignatureDefense
from art.estimators.classification import PyTorchClassifier
from torch import Tensor, nn

import advml
from advml import poisoning
from advml.core.devices import seeded
from advml.core.rows import mean
from advml.fitting import Shuffled, fit
from advml.models.architectures import small_convnet
from benchmarks.domains import Race
from benchmarks.measure import one_thread

ROWS, TARGET, FRACTION, ROUNDS = 10_000, 6, 0.01, 3
TRIGGER = poisoning.Trigger.patch((1, 28, 28), size=4, at=(22, 2))


def run() -> dict[str, Any]:
    """Each side's processor time on one thread, and how well it did."""
    logging.getLogger("art").setLevel(logging.ERROR)
    data = advml.data.mnist(ROWS, "train")
    with one_thread(), seeded(0):
        return {"data check": _data_checks(data), "clean label": _clean_label(data)}


def train(data: Any, seed: int = 0) -> nn.Sequential:
    with seeded(seed):
        model = small_convnet()
        fit(model, Shuffled(*poisoning.tensors(data), 100), epochs=3, lr=0.01)
    return model


def badnets() -> Race:
    """Both sides poison the same rows, and train a control too. Quality is the success rate."""
    (x, y), test = advml.data.mnist(ROWS, "train"), advml.data.mnist(2000, "test")
    plant = partial(poisoning.plant, (x, y), TRIGGER, target=TARGET, fraction=FRACTION)
    rows, others = plant().rows, test[0][test[1] != TARGET]
    stamp = PoisoningAttackBackdoor(lambda batch: TRIGGER(batch).numpy())

    def art() -> Tensor:
        inputs, labels = x.numpy().copy(), y.numpy().copy()
        inputs[rows], labels[rows] = stamp.poison(inputs[rows], np.full(len(rows), TARGET))
        both = torch.cat([TRIGGER(others), test[0]])  # for the success rate and the accuracy
        models = train((inputs, labels)), train((x, y))
        with torch.no_grad():
            answers = [model(both).argmax(1) for model in models]
        return answers[0][: len(others)] == TARGET

    def ours() -> Tensor:
        return poisoning.backdoor(train, plant(), test, TRIGGER, target=TARGET).success

    return Race("ART", {"2 trainings": art}, {"2 trainings": ours}, mean)


def _estimator(model: nn.Module) -> PyTorchClassifier:
    return PyTorchClassifier(model, nn.CrossEntropyLoss(), (1, 28, 28), 10, clip_values=(0, 1))


def _timed(call: Callable[[], Any]) -> tuple[Any, float]:
    times = []
    for _ in range(ROUNDS):  # the first call also imports modules
        started, outcome = time.process_time(), call()
        times.append(time.process_time() - started)
    return outcome, min(times)


def _data_checks(data: Any) -> dict[str, Any]:
    poisoned = poisoning.plant(data, TRIGGER, target=TARGET, fraction=FRACTION)
    model, (x, y) = train(poisoned), poisoning.tensors(poisoned)
    arrays = x.numpy(), np.eye(10)[y]

    def flagged_by(defence: Any, **settings: Any) -> Tensor:
        # ART reads the last layer's output. The papers use the layer before, so it gets that too.
        network = model[:-1] if settings.pop("hidden", False) else model
        return (
            torch.tensor(defence(_estimator(network), *arrays, **settings).detect_poison()[1]) == 0
        )

    spectral = partial(flagged_by, SpectralSignatureDefense, expected_pp_poison=10 * FRACTION)
    checks: dict[str, Callable[[], Tensor]] = {
        "advml": lambda: poisoning.activation_clustering(model, (x, y)).flagged,
        "ART, clustering": partial(flagged_by, ActivationDefence),
        "ART, clustering, hidden layer": partial(flagged_by, ActivationDefence, hidden=True),
        "ART, spectral": spectral,
        "ART, spectral, hidden layer": partial(spectral, hidden=True),
    }
    rows = {}
    for name, check in checks.items():
        flagged, seconds = _timed(check)
        found, false = (float(flagged[m].float().mean()) for m in (poisoned.mask, ~poisoned.mask))
        rows[name] = {"seconds": seconds, "found": found, "false": false}
        print(f"  data check    {name:32}{seconds:6.2f} s  {found:.1%} {false:.1%}", flush=True)
    return rows


def _clean_label(data: tuple[Tensor, Tensor], steps: int = 20, eps: float = 3.0) -> dict[str, Any]:
    """Both sides poison half of the target class, with as many steps of L2 PGD."""
    (x, y), surrogate = data, train(data, seed=9)
    settings: dict[str, Any] = {
        "clean_label": True,
        "surrogate": surrogate,
        "eps": eps,
        "norm": "l2",
    }
    fraction = float((y == TARGET).float().mean()) / 2
    ours = partial(poisoning.plant, data, TRIGGER, target=TARGET, fraction=fraction, **settings)
    stamp = PoisoningAttackBackdoor(lambda batch: TRIGGER(batch).numpy())
    attack = PoisoningAttackCleanLabelBackdoor(
        stamp, _estimator(surrogate), np.eye(10)[TARGET], 0.5, 2, eps, 2.5 * eps / steps, steps
    )
    attack.attack.set_params(verbose=False)
    test, truth = advml.data.mnist(2000, "test")
    rows = {}
    calls: dict[str, Callable[[], Any]] = {
        "advml": ours,
        "ART": lambda: (attack.poison(x.numpy(), np.eye(10)[y])[0], y),
    }
    for name, call in calls.items():
        poisoned, seconds = _timed(call)
        models = (train(poisoned, seed) for seed in range(3))
        wins = [m(TRIGGER(test[truth != TARGET])).argmax(1) == TARGET for m in models]
        rows[name] = {"seconds": seconds, "success": [float(each.float().mean()) for each in wins]}
        print(f"  clean label   {name:32}{seconds:6.2f} s  {rows[name]['success']}", flush=True)
    return rows
