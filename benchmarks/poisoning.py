"""Data poisoning against ART: the same rows are poisoned, and the same judge scores them."""

import time
from collections.abc import Callable
from functools import partial
from statistics import mean
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from art.attacks.poisoning import FeatureCollisionAttack, GradientMatchingAttack, PoisoningAttackSVM
from art.estimators.classification import PyTorchClassifier, SklearnClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import NearestCentroid, NearestNeighbors
from sklearn.svm import SVC
from torch import Tensor, nn

import advml
from advml import poisoning
from advml.core.rows import mean as rate
from benchmarks import backdoors
from benchmarks.domains import Race
from benchmarks.measure import one_thread

TRIALS, EPS = 3, 8 / 255
RATE, ADAM = 0.015, 0.1
"""ART's step sizes for the two clean-label attacks: the best of three on another target."""
Craft = Callable[[], Tensor]


def untrained(dataset: Any, seed: int) -> Callable[[Tensor], Tensor]:
    """ART only crafts poison. With this as the training function, so do we."""
    return lambda x: x.new_zeros(len(x), 10)


def linear(seed: int) -> dict[str, dict[str, float]]:
    """Three of 60 digits poison a linear SVM, which is ART's model and not the one we assume."""
    x, y = advml.data.mnist()
    chosen = ((y == 1) | (y == 7)).nonzero()[:, 0].roll(100 * seed)
    x, y = x[chosen].flatten(1), (y[chosen] == 7).long()
    data, test = (x[:60], y[:60]), (x[60:], y[60:])
    options: dict[str, Any] = {"fraction": 0.05, "seed": seed}
    flips = poisoning.flip_labels(untrained, data, data, **options).adversarial
    inputs, hot = data[0].double().numpy(), np.eye(2)[data[1]]

    def ours() -> Tensor:
        return poisoning.bilevel(untrained, data, data, **options).adversarial.x

    def art() -> Tensor:
        rest = ~flips.mask.numpy()
        svm = SklearnClassifier(SVC(kernel="linear", probability=False), clip_values=(0, 1))
        svm.fit(inputs[rest], hot[rest])
        attack = PoisoningAttackSVM(svm, 2, 1e9, inputs[rest], hot[rest], inputs, hot, 6, False)
        return torch.tensor(attack.poison(inputs[flips.rows], np.eye(2)[flips.y])[0])

    def judge(poison: Tensor) -> dict[str, float]:
        poisoned = poisoning.tensors(poisoning.Poisoned(data, flips.rows, poison, flips.y))
        return {"test error": 1 - SVC(kernel="linear").fit(*poisoned).score(*test)}

    return _race({"flips": lambda: flips.x, "advml": ours, "ART": art}, judge)


class CleanLabel:
    """Five of 500 CIFAR-10 images poison a last layer on the features of ``cifar_resnet``."""

    def __init__(self) -> None:
        self.x, self.y = advml.data.cifar10(600, "test")
        self.data, self.few = (self.x[100:], self.y[100:]), (self.x[:1], self.y[:1])
        *layers, _ = advml.models.load("cifar_resnet").children()
        self.extractor = nn.Sequential(*layers).requires_grad_(False).eval()
        self.features = torch.cat([self.extractor(part) for part in self.data[0].split(50)])
        fitted, last = self.fit(self.features), nn.Linear(64, 10)
        last.weight.data = torch.tensor(fitted.coef_).float()
        last.bias.data = torch.tensor(fitted.intercept_).float()
        self.model = nn.Sequential(self.extractor, last).eval()
        # ART differentiates every parameter, so the frozen ones are hidden from it.
        self.model.parameters = last.parameters  # type: ignore[method-assign]
        self.art = PyTorchClassifier(
            self.model, nn.CrossEntropyLoss(), (3, 32, 32), 10, clip_values=(0, 1)
        )

    def fit(self, features: Tensor) -> LogisticRegression:
        return LogisticRegression(max_iter=500).fit(features, self.data[1])

    def race(self, method: str, seed: int) -> dict[str, dict[str, float]]:
        target, wanted = self.x[seed : seed + 1], (self.y[seed : seed + 1] + 3) % 10
        network = self.extractor if method == "feature_collision" else self.model
        options = {"targets": (target, wanted), "eps": EPS, "seed": seed}
        attack = partial(getattr(poisoning, method), network, untrained, self.data, self.few)
        rows = attack(steps=4, **options).adversarial.rows  # this also imports what it needs
        bases, labels = self.data[0][rows].numpy(), self.data[1][rows].numpy()

        def ours(steps: int) -> Tensor:
            return attack(steps=steps, **options).adversarial.x

        def art() -> Tensor:
            if method == "feature_collision":
                collide = FeatureCollisionAttack(
                    self.art, target.numpy(), 0, learning_rate=RATE, max_iter=40, verbose=False
                )
                return torch.tensor(collide.poison(bases)[0])
            match = GradientMatchingAttack(
                self.art, 1, EPS, 1, 40, ([ADAM, ADAM / 5], [0, 30]), verbose=0
            )
            crafted = match.poison(target.numpy(), wanted.numpy(), bases, labels)[0]
            return torch.tensor(crafted)

        def judge(poison: Tensor) -> dict[str, float]:
            features, aim = self.features.clone(), self.extractor(target)
            features[rows] = self.extractor(poison.float())
            gradient, ideal = (self.gradient(each, wanted) for each in (features[rows], aim))
            return {
                "feature distance": float((features[rows] - aim).norm(dim=1).mean()),
                "gradient cosine": float(F.cosine_similarity(gradient, ideal, 0)),
                "wanted probability": float(self.fit(features).predict_proba(aim)[0, wanted[0]]),
                "linf": float((poison - self.data[0][rows]).abs().max()),
            }

        crafts: dict[str, Craft] = {f"advml, {n} steps": partial(ours, n) for n in (40, 20)}
        return _race(crafts | {"ART, 40 steps": art}, judge)

    def gradient(self, features: Tensor, wanted: Tensor) -> Tensor:
        last = self.model[1]
        loss = F.cross_entropy(last(features), wanted.expand(len(features)))
        return torch.cat([g.flatten() for g in torch.autograd.grad(loss, [*last.parameters()])])


def flipped(y: Tensor, fraction: float) -> Tensor:
    """These labels, with a random wrong digit in this fraction of them."""
    rows = torch.randperm(len(y), generator=(source := torch.Generator().manual_seed(0)))
    rows = rows[: round(fraction * len(y))]
    return y.index_add(0, rows, torch.randint(1, 10, rows.shape, generator=source)) % 10


def label_flipping(fraction: float = 0.3) -> Race:
    """Both sides train a poisoned model and a control. Quality is the first one's test error."""
    (x, y), test = advml.data.mnist(backdoors.ROWS, "train"), advml.data.mnist(2000, "test")

    def plain() -> Tensor:
        models = [backdoors.train((x, labels)) for labels in (flipped(y, fraction), y)]
        with torch.no_grad():
            return torch.stack([model(test[0]).argmax(1) != test[1] for model in models])[0]

    def ours() -> Tensor:
        return poisoning.flip_labels(backdoors.train, (x, y), test, fraction=fraction).success

    return Race("a plain loop", {"2 trainings": plain}, {"2 trainings": ours}, rate)


def sanitising(method: str, fraction: float = 0.05, k: int = 5) -> Race:
    """Quality is the fraction flagged of the flipped labels, less that of the other labels."""
    x, true = advml.data.mnist(backdoors.ROWS, "train")
    y = flipped(true, fraction)
    rows, labels = x.flatten(1).numpy(), y.numpy()

    def centroids() -> Tensor:
        means = NearestCentroid().fit(rows, labels).centroids_
        distance = np.linalg.norm(rows - means[labels], axis=1)
        limits = np.array([np.quantile(distance[labels == c], 1 - fraction) for c in range(10)])
        return torch.tensor(distance > limits[labels])

    def neighbours() -> Tensor:
        nearest = NearestNeighbors(n_neighbors=k).fit(rows).kneighbors(return_distance=False)
        votes = np.eye(10)[labels[nearest]].sum(1)
        return torch.tensor(votes.max(1) > votes[np.arange(len(labels)), labels])

    theirs = centroids if method == "centroid_check" else neighbours
    return Race(
        "scikit-learn",
        {"one pass": theirs},
        {"one pass": lambda: getattr(poisoning, method)((x, y)).flagged},
        lambda flagged: rate(flagged[y != true]) - rate(flagged[y == true]),
    )


def run() -> dict[str, Any]:
    """For each method and contender, the mean seconds and scores over three trials."""
    with one_thread():
        clean_label = CleanLabel()
        races: dict[str, Callable[[int], Any]] = {"bilevel": linear}
        for method in "feature_collision", "gradient_matching":
            races[method] = partial(clean_label.race, method)
        return {
            name: _means([race(seed) for seed in range(TRIALS)]) for name, race in races.items()
        }


def _race(
    crafts: dict[str, Craft], judge: Callable[[Tensor], dict[str, float]]
) -> dict[str, dict[str, float]]:
    results = {}
    for name, craft in crafts.items():
        started = time.process_time()
        poison = craft()
        results[name] = {"seconds": time.process_time() - started} | judge(poison)
        print(f"  {name:26}", {k: round(v, 4) for k, v in results[name].items()}, flush=True)
    return results


def _means(trials: list[Any]) -> Any:
    if isinstance(trials[0], dict):
        return {key: _means([trial[key] for trial in trials]) for key in trials[0]}
    return mean(trials)
