"""CROWN and IBP against auto_LiRPA's, and branch and bound against an integer program.

Both sides have the same boxes and margins, and neither uses bfloat16 for a bound.

Our time includes tracing the model. That of auto_LiRPA leaves out its set-up, which takes longer.
"""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from scipy.optimize import LinearConstraint, milp
from torch import Tensor, nn
from torch.nn import functional as F

import advml
from advml.core.rows import mean
from benchmarks import plain_loops, published, subjects
from benchmarks.domains import Race, efforts
from benchmarks.measure import one_thread

ROUNDS = 3
INFEASIBLE = 2
"""The status with which ``milp`` reports that there is no solution."""


def perceptron() -> nn.Module:
    """Three hidden layers of 256, briefly trained on the embedded digits that are not verified."""
    torch.manual_seed(0)
    hidden = [layer for n in (784, 256, 256) for layer in (nn.Linear(n, 256), nn.ReLU())]
    x, y = (part[1000:] for part in advml.data.mnist())
    model = nn.Sequential(nn.Flatten(), *hidden, nn.Linear(256, 10))
    return advml.fitting.fit(model, advml.fitting.Shuffled(x, y), epochs=5, fast=False)


JOBS: dict[str, tuple[Callable[[], nn.Module], int, str, float]] = {
    "wong_scaled": (partial(published.model, "wong_scaled"), 20, "linf", 0.3),
    "mnist_robust": (partial(advml.models.load, "mnist_robust"), 4, "linf", 0.02),
    "wong_convex": (partial(published.model, "wong_convex"), 20, "linf", 0.1),
    "wong_pgd": (partial(published.model, "wong_pgd"), 20, "linf", 0.05),
    "perceptron": (perceptron, 50, "linf", 0.01),
    "perceptron, L2": (perceptron, 50, "l2", 0.2),
}
"""The network, the number of digits, the norm and the budget."""


def ours(model: nn.Module, x: Tensor, y: Tensor, norm: str, eps: float) -> Callable[[], Tensor]:
    return lambda: advml.verify(model, x, y, eps=eps, norm=norm, method="crown").margin


def theirs(
    model: nn.Module, x: Tensor, y: Tensor, norm: str, eps: float, method: str = "CROWN"
) -> Callable[[], Tensor]:
    from auto_LiRPA import BoundedModule, BoundedTensor, PerturbationLpNorm

    box = {"x_L": (x - eps).clamp(0, 1), "x_U": (x + eps).clamp(0, 1)}
    ball = PerturbationLpNorm(eps, 2) if norm == "l2" else PerturbationLpNorm(eps, torch.inf, **box)
    own = F.one_hot(y, 10)
    rows = (own[:, None] - torch.eye(10))[own == 0].view(len(y), 9, 10)
    bounded = BoundedModule(model, x)

    @torch.no_grad()
    def margins() -> Tensor:
        inputs = (BoundedTensor(x, ball),)
        return bounded.compute_bounds(inputs, C=rows, method=method, bound_upper=False)[0].amin(1)

    return margins


def intervals(count: int = 1000, eps: float = 0.1, batch: int = 100) -> Race:
    """Quality is the fraction of the digits that IBP proves, on a network trained for it."""
    sparse = advml.models.architectures.strided_convnet()
    batches = advml.fitting.Shuffled(*advml.data.mnist(10_000, "train"), 100)
    model = advml.defences.certified_training(sparse, batches, eps=eps, epochs=2)
    x, y = advml.data.mnist(count, "test")
    pairs = zip(x.split(batch), y.split(batch), strict=True)
    bounds = [theirs(model, *pair, "linf", eps, "IBP") for pair in pairs]
    return Race(
        "auto_LiRPA",
        {"IBP": lambda: torch.cat([bound() for bound in bounds]) > 0},
        {"IBP": lambda: advml.verify(model, x, y, eps=eps, method="ibp").certified},
        mean,
    )


def decides(model: nn.Sequential, x: Tensor, label: int, eps: float, seconds: float) -> bool:
    """Whether HiGHS proves or refutes one input of a perceptron (Tjeng et al., 2019).

    Each unstable ReLU has a binary variable. The bounds on its input come from linear relaxations
    of the layers before it (Wong and Kolter, 2018), which also dismiss the classes that they can.
    """
    layers = [[w.detach().double().numpy() for w in layer.parameters()] for layer in model[::2]]
    low, high = ((x + sign * eps).clamp(0, 1).double().numpy() for sign in (-1, 1))
    layers[-1] = [w[label] - np.delete(w, label, 0) for w in layers[-1]]
    # A layer's values are centre + generators @ e for some e in [-1, 1], and also rows @ variables.
    centre, generators = (low + high) / 2, np.diag((high - low) / 2)
    unit = np.eye(len(x) + 2 * sum(len(bias) for _, bias in layers[:-1]))
    rows, used, limits = unit[: len(x)], len(x), np.zeros((2, len(unit)))
    limits[:, :used], integer, constraints = (low, high), np.zeros(len(unit)), []
    for number, (weight, bias) in enumerate(layers, 1):
        centre, generators, z = weight @ centre + bias, weight @ generators, weight @ rows
        lower, upper = (centre + sign * abs(generators).sum(1) for sign in (-1, 1))
        if number == len(layers):
            break
        value, on = used + np.arange(2 * len(bias)).reshape(2, -1)
        rows, used, integer[on] = unit[value], used + 2 * len(bias), 1
        limits[1, value], limits[:, on] = upper.clip(0), (lower >= 0, upper > 0)
        constraints += [
            LinearConstraint(rows - z, lb=bias),
            LinearConstraint(rows - z - lower[:, None] * unit[on], ub=bias - lower),
            LinearConstraint(rows - upper[:, None] * unit[on], ub=0),
        ]
        slope = upper.clip(0) / (upper.clip(0) - lower.clip(max=0))
        gap = -slope * lower.clip(max=0) / 2
        centre, generators = slope * centre + gap, np.c_[slope[:, None] * generators, np.diag(gap)]
    deadline = time.monotonic() + seconds
    for other in lower.argsort()[: (lower <= 0).sum()]:
        wrong = LinearConstraint(z[other], ub=-bias[other])
        options = {"time_limit": max(0.01, deadline - time.monotonic()), "mip_rel_gap": np.inf}
        problem = {"integrality": integer, "bounds": limits, "constraints": [*constraints, wrong]}
        if (found := milp(z[other], **problem, options=options)).status != INFEASIBLE:
            return found.x is not None
    return True


def search(count: int = 30, eps: float = 0.04, seconds: int = 30) -> Race:
    """Quality is the fraction of the digits that are proved or refuted. Both sides start by PGD."""
    images, labels = advml.data.mnist()
    images = F.avg_pool2d(images, 2).flatten(1)
    hidden = [layer for n in (196, 48) for layer in (nn.Linear(n, 48), nn.ReLU())]
    model = nn.Sequential(*hidden, nn.Linear(48, 10))
    batches = advml.fitting.Shuffled(images[count:], labels[count:], 100)
    advml.fitting.fit(model, batches, epochs=20, lr=0.01, fast=False)
    x, y = images[:count], labels[:count]

    def loss(points: Tensor) -> Tensor:
        return -F.cross_entropy(model(points), y)

    def program(seconds: int) -> Tensor:
        decided = model(plain_loops.pgd(loss, x, eps, 30)).argmax(1) != y
        for row in (~decided).nonzero()[:, 0]:
            decided[row] = decides(model, x[row], int(y[row]), eps, seconds)
        return decided

    def branch(seconds: int) -> Tensor:
        return ~advml.verify(model, x, y, eps=eps, method="exact", time_limit=seconds).unknown

    limit = "seconds a digit at most"
    return Race("HiGHS", efforts(limit, program, seconds), efforts(limit, branch, seconds), mean)


def race(name: str) -> dict[str, Any]:
    build, count, norm, eps = JOBS[name]
    model, (x, _) = build(), subjects.inputs("mnist_robust", count)
    y = model(x).argmax(1)  # so that no input is dismissed as misclassified
    runs = {}
    for library, prepare in {"advml": ours, "auto_LiRPA": theirs}.items():
        bound, times = prepare(model, x, y, norm, eps), []
        for _ in range(ROUNDS):
            started = time.process_time()
            margin = bound()
            times.append(time.process_time() - started)
        proved, average = int((margin > 0).sum()), float(margin.mean())
        runs[library] = {"seconds": min(times), "proved": proved, "margin": average}
        print(f"  {name:18}{library:12}{min(times):7.2f} s {proved:3} {average:8.3f}", flush=True)
    return {"job": name, "inputs": count, "eps": eps, "runs": runs}


def run() -> list[dict[str, Any]]:
    """Each side's least processor time on one thread, its proofs and its mean least margin."""
    with one_thread():
        return [race(name) for name in JOBS]
