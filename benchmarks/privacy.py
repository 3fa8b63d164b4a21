"""Privacy attacks against ART's, on a small network that overfits 2,000 digits.

ART has neither LiRA nor gradient inversion. Its membership attack trains a classifier on the
outputs of shadow models, which are trained here by the same function as ours.
"""

import copy
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from art.attacks.extraction import CopycatCNN, KnockoffNets
from art.attacks.inference.membership_inference import (
    MembershipInferenceBlackBox,
    MembershipInferenceBlackBoxRuleBased,
)
from art.attacks.inference.model_inversion import MIFace
from art.estimators.classification import PyTorchClassifier
from sklearn.linear_model import LogisticRegression
from torch import Tensor, nn
from torch.nn import functional as F

import advml
from advml import poisoning, privacy
from advml.core.devices import seeded
from advml.core.rows import mean
from advml.fitting import Shuffled, fit
from advml.models.architectures import Standardise
from advml.training import predictions
from benchmarks.domains import REPEAT, Race
from benchmarks.measure import one_thread

MEMBERS, QUERIES = 2000, 4000


class SoftLabels(nn.Module):
    """ART would reduce probabilities to labels if it recognised the loss."""

    def forward(self, logits: Tensor, probabilities: Tensor) -> Tensor:
        return F.cross_entropy(logits, probabilities)


def network(pool: int = 2, width: int = 128) -> nn.Module:
    layers = nn.Linear(784 // pool**2, width), nn.ReLU(), nn.Linear(width, 10)
    return nn.Sequential(nn.AvgPool2d(pool), Standardise(0.13, 0.28), nn.Flatten(), *layers)


def train(dataset: Any, seed: int = 0) -> nn.Module:
    return fit(network(), Shuffled(*poisoning.tensors(dataset), 200), epochs=25, lr=0.01)


def for_art(model: nn.Module) -> Any:
    optimiser = torch.optim.Adam(model.parameters(), 2e-3)
    return PyTorchClassifier(model, SoftLabels(), (1, 28, 28), 10, optimiser, clip_values=(0, 1))


def race(runs: dict[str, Callable[[], Any]], judge: Callable[[Any], Any]) -> dict[str, Any]:
    results = {}
    for name, attack in runs.items():
        times: list[float] = []
        while sum(times) < REPEAT:
            with seeded(1):
                started, outcome = time.process_time(), attack()
                times.append(time.process_time() - started)
        results[name] = {"seconds": min(times), **judge(outcome)}
        print(f"  {name:42}{results[name]}", flush=True)
    return results


def membership(model: nn.Module, x: Tensor, y: Tensor) -> dict[str, Any]:
    member = torch.arange(len(x)) < MEMBERS

    def ours(shadows: int) -> Tensor:
        sets = (x[member], y[member]), (x[~member], y[~member])
        return privacy.lira(model, *sets, train, shadows=shadows).adversarial

    def art(kind: str, shadows: int) -> Tensor:
        inside = torch.rand(shadows, len(x)).argsort(1) < MEMBERS
        logits = torch.stack([train((x[rows], y[rows]))(x).detach() for rows in inside])
        labels = y.expand(shadows, -1)
        attack = MembershipInferenceBlackBox(for_art(model), attack_model_type=kind)
        known = {"y": labels[inside], "pred": logits[inside]}
        known |= {"test_y": labels[~inside], "test_pred": logits[~inside]}
        attack.fit(**{name: values.numpy() for name, values in known.items()})
        return torch.tensor(attack.infer(x.numpy(), y.numpy(), probabilities=True)[:, -1])

    def judge(scores: Tensor) -> dict[str, float]:
        found = privacy.Leakage("", scores, member)
        return {"tpr at 1%": found.tpr(), "auc": found.auc}

    runs: dict[str, Any] = {f"advml, {n} shadows": partial(ours, n) for n in (4, 8)}
    for kind, shadows in ("nn", 1), ("gb", 4), ("rf", 4):
        runs[f"ART {kind}, {shadows} shadows"] = partial(art, kind, shadows)
    return race(runs, judge)


def inversion(model: nn.Module, x: Tensor, y: Tensor) -> dict[str, Any]:
    start, reader = advml.data.mnist(1000, "train")[0].mean(0), advml.models.load("mnist_cnn")
    means = torch.stack([x[y == digit].mean(0) for digit in range(10)])

    def ours(steps: int) -> Tensor:
        return privacy.invert_model(model, start, range(10), eps=3, steps=steps).adversarial

    def art(steps: int) -> Tensor:
        attack = MIFace(for_art(model), max_iter=steps, batch_size=10, verbose=False)
        return torch.tensor(attack.infer(start.repeat(10, 1, 1, 1).numpy(), np.arange(10)))

    def judge(images: Tensor) -> dict[str, float]:
        found, wanted = ((each - start).flatten(1) for each in (images, means))
        return {
            "recognised of 10": int((predictions(reader, images) == torch.arange(10)).sum()),
            "cosine with the class mean": float(F.cosine_similarity(found, wanted).mean()),
        }

    ours(1), art(1)  # the first calls import modules
    runs: dict[str, Any] = {f"advml, {n} steps": partial(ours, n) for n in (2, 3, 5, 20)}
    return race(
        runs | {f"ART MIFace, {n} steps": partial(art, n) for n in (2, 3, 5, 20, 200)}, judge
    )


def extraction(model: nn.Module) -> dict[str, Any]:
    service, student = nn.Sequential(model, nn.Softmax(1)), network(1, 200)
    x, test = advml.data.mnist(QUERIES, "train")[0], advml.data.mnist(split="test")[0]

    def ours(epochs: int) -> nn.Module:
        settings: Any = {"epochs": epochs, "lr": 5e-3, "hold_out": 0, "batch_size": 100}
        return advml.surrogate.train(student, service, x, **settings).model

    def art(method: Any, epochs: int) -> nn.Module:
        settings = {"nb_epochs": epochs, "nb_stolen": QUERIES, "use_probability": True}
        attack = method(for_art(service), batch_size_fit=100, batch_size_query=100, **settings)
        return attack.extract(x.numpy(), thieved_classifier=for_art(copy.deepcopy(student))).model

    def judge(stolen: nn.Module) -> dict[str, float]:
        agrees = predictions(stolen, test) == predictions(model, test)
        return {"fidelity": float(agrees.float().mean())}

    runs: dict[str, Any] = {f"advml, {n} epochs": partial(ours, n) for n in (3, 15)}
    for method, epochs in (CopycatCNN, 3), (CopycatCNN, 8), (CopycatCNN, 15), (KnockoffNets, 15):
        runs[f"ART {method.__name__}, {epochs} epochs"] = partial(art, method, epochs)
    return race(runs, judge)


def losses() -> Race:
    """Quality is the area under the ROC curve. ART guesses that a correct answer shows a member."""
    x, y = advml.data.mnist(2 * MEMBERS)
    member = torch.arange(len(x)) < MEMBERS
    sets = (x[member], y[member]), (x[~member], y[~member])
    model = train(sets[0])
    attack = MembershipInferenceBlackBoxRuleBased(for_art(model))
    return Race(
        "ART",
        {"one pass": lambda: torch.tensor(attack.infer(x.numpy(), y.numpy())).double()},
        {"one pass": lambda: privacy.loss_attack(model, *sets).adversarial},
        lambda scores: privacy.Leakage("", scores, member).auc,
    )


def linear_extraction() -> Race:
    """Quality is the fraction of the test digits on which the copy has the target's answer."""
    x, y = advml.data.mnist(1000, "train")
    x, test = x.flatten(1).double(), advml.data.mnist(2000, "test")[0].flatten(1).double()
    target = LogisticRegression(max_iter=500).fit(x, y)

    def plain() -> Callable[[Tensor], Tensor]:
        """Solve the linear equations of d + 1 random queries (Tramèr et al., 2016)."""
        queries = np.random.rand(x.shape[1] + 1, x.shape[1])
        rows = np.c_[queries, np.ones(len(queries))]
        solution = torch.tensor(np.linalg.solve(rows, np.log(target.predict_proba(queries))))
        return lambda inputs: inputs @ solution[:-1] + solution[-1]

    def ours() -> nn.Module:
        return privacy.extract_linear(target.predict_proba, x.mean(0)[None]).model

    return Race(
        "a plain loop",
        {"d + 1 queries": plain},
        {"d + 1 queries": ours},
        lambda stolen: mean(stolen(test).argmax(1) == torch.tensor(target.predict(test))),
    )


def run() -> dict[str, Any]:
    """Each run's processor time on one thread, and how strong it was."""
    x, y = advml.data.mnist(2 * MEMBERS)
    with one_thread(), seeded(0):
        model = train((x[:MEMBERS], y[:MEMBERS]))
        return {
            "membership": membership(model, x, y),
            "inversion": inversion(model, x[:MEMBERS], y[:MEMBERS]),
            "extraction": extraction(model),
        }
