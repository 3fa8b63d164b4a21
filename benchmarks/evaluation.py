"""``advml.evaluate`` beside the standard AutoAttack, in CPU time on one thread."""

import json
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib.metadata import version
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pyautoattack import AutoAttack
from torch import Tensor, nn

import advml
from advml import cli, paths
from advml.core.rows import mean
from advml.evaluation import Report, evaluate
from advml.evaluation.checkpoints import digest
from benchmarks import published, subjects
from benchmarks.contenders import adv_lib
from benchmarks.measure import one_thread

CASES = (
    ("wong_fgsm", "linf", 0.3, 500),
    ("wong_pgd", "linf", 0.3, 500),
    ("wong_convex", "linf", 0.1, 500),
    ("wong_scaled", "linf", 0.3, 500),
)

SPARSE_CASES = (
    ("wong_pgd", "l1", 8, 100),
    ("wong_pgd", "l0", 8, 100),
)
"""Here the entry ``autoattack`` of a row is L1-APGD or σ-zero."""

Attack = Callable[[Tensor, Tensor], Tensor]


def network(name: str) -> nn.Module:
    """One of ours, or a published one."""
    return published.model(name) if name in published.FILES else subjects.model(name)


def images(name: str, count: int) -> tuple[Tensor, Tensor]:
    """The first test images, whether or not the model gets them right."""
    return (advml.data.cifar10 if "cifar" in name else advml.data.mnist)(count, split="test")


def peer_attacks(model: nn.Module, norm: str, eps: float) -> dict[str, Attack]:
    """The standard AutoAttack, stage by stage. Under L1 only its APGD, and under L0 σ-zero."""
    if norm == "l0":
        return {"sigma-zero": partial(adv_lib.sigma_zero, model)}
    suite = AutoAttack(model, norm=norm.capitalize(), eps=eps, version="standard", seed=0)

    def stage(name: str, x: Tensor, y: Tensor) -> Tensor:
        suite.attacks_to_run = [name]
        # Its default of 250 images at a time is slower on a CPU.
        return suite.run_standard_evaluation(x, y, batch_size=100)[0]

    names = suite.attacks_to_run[: 2 if norm == "l1" else None]
    return {name: partial(stage, name) for name in names}


def fooled(model: nn.Module, x: Tensor, y: Tensor, found: Tensor, norm: str, eps: float) -> Tensor:
    """Which examples are valid and misclassified, judged in plain torch."""
    change = (found - x).abs().double()
    change = change.amax(1) if norm == "l0" else change
    size = change.flatten(1).norm(p=float(norm[1:]), dim=1)
    inside = ((found >= -1e-6) & (found <= 1 + 1e-6)).flatten(1).all(1)
    with torch.no_grad():
        return (size <= eps * (1 + 1e-4)) & inside & (model(found).argmax(1) != y)


def peer(name: str, norm: str, eps: float, count: int) -> list[dict[str, Any]]:
    """The peer's stages, each with its time and the images that it fooled.

    As in AutoAttack itself, each stage is given the images that are left. A stage takes minutes,
    so it is stored, for these weights and this version of the library.
    """
    model, (x, y) = network(name), images(name, count)
    weights = digest(*model.state_dict().values())[:12]
    library = (
        f"adv-lib-{version('adv-lib')}" if norm == "l0" else f"autoattack-{version('pyautoattack')}"
    )
    file = subjects.FOLDER / f"{library}-{name}-{weights}-{norm}-{eps:.4f}-{count}.json"
    stages = json.loads(file.read_text()) if file.exists() else []
    left = ~fooled(model, x, y, x, norm, eps)
    for place, (title, attack) in enumerate(peer_attacks(model, norm, eps).items()):
        if place == len(stages):
            rows, started = left.nonzero()[:, 0], time.process_time()
            found = attack(x[rows], y[rows])
            seconds = time.process_time() - started
            broken = rows[fooled(model, x[rows], y[rows], found, norm, eps)]
            stages.append({"name": title, "seconds": seconds, "broken": broken.tolist()})
            paths.write_atomically(file, json.dumps(stages).encode())
        left[stages[place]["broken"]] = False
    return stages


def timed(model: nn.Module, x: Tensor, y: Tensor, **options: Any) -> tuple[Report, float]:
    """An evaluation, and its processor time."""
    started = time.process_time()
    return evaluate(model, x, y, **options), time.process_time() - started


def compare(name: str, norm: str, eps: float, count: int) -> dict[str, Any]:
    """Both evaluations of one model."""
    stages = peer(name, norm, eps, count)
    model, (x, y) = network(name), images(name, count)
    right = ~fooled(model, x, y, x, norm, eps)
    theirs = right.clone()
    theirs[[row for stage in stages for row in stage["broken"]]] = False
    report, seconds = timed(model, x, y, eps=eps, norm=norm)
    ours = right & ~fooled(model, x, y, report.adversarial, norm, eps)
    peer_seconds = sum(stage["seconds"] for stage in stages)
    row = {
        **{"model": name, "norm": norm, "eps": eps, "count": count},
        "clean": mean(right),
        "ours": {
            "accuracy": mean(ours),
            "seconds": seconds,
            "stages": report.stages,
            "only": int((theirs & ~ours).sum()),
            "warnings": report.warnings,
        },
        "autoattack": {
            "accuracy": mean(theirs),
            "seconds": peer_seconds,
            "stages": {stage["name"]: len(stage["broken"]) for stage in stages},
            "only": int((ours & ~theirs).sum()),
        },
        "speed_up": peer_seconds / seconds,
        "met": bool(ours.sum() <= theirs.sum()) and peer_seconds >= 10 * seconds,
    }
    print(" ", row, flush=True)
    return row


def photos(count: int = 4) -> dict[str, Any]:
    """``advml evaluate`` on 224-pixel photos, from reading the files to writing the report.

    The baseline is the standard AutoAttack on tensors. It does not make its examples smaller.
    """
    x, y = subjects.inputs("resnet18_224", count)
    x, model = advml.quantise(x), subjects.model("resnet18_224")
    with tempfile.TemporaryDirectory() as folder:
        np.savez(file := Path(folder, "photos.npz"), x=x.numpy(), y=y.numpy())
        command = ["evaluate", "resnet18.tv_in1k", str(file), "--eps", "4/255", "--size", "224"]
        started = time.process_time()
        cli.main([*command, "--out", f"{folder}/report"])
        seconds = time.process_time() - started
        ours = json.loads(Path(folder, "report", "report.json").read_text())["robust_accuracy"]
    suite, started = AutoAttack(model, norm="Linf", eps=4 / 255, seed=0), time.process_time()
    _, predicted = suite.run_standard_evaluation(x, y)
    theirs = {"accuracy": mean(predicted == y), "seconds": time.process_time() - started}
    return {"count": count, "ours": {"accuracy": ours, "seconds": seconds}, "autoattack": theirs}


def growth(name: str, count: int) -> dict[str, Any]:
    """How far an evaluation raises the peak memory of this process, which must be a new one."""
    torch.set_num_threads(1)
    model, (x, y) = (
        _nearest_mean() if name == "linear" else subjects.model(name),
        images(name, 10_000),
    )
    evaluate(model, x[:200], y[:200], eps=0.3)  # the libraries set themselves up on first use
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = _peak()
    report = evaluate(model, x[:count], y[:count], eps=0.3)
    kept = report.adversarial.nbytes / 1e6
    return {
        "model": name,
        "count": count,
        "examples_mb": kept,
        "beyond_mb": _peak() - before - kept,
    }


def _nearest_mean() -> nn.Module:
    x, y = advml.data.mnist()
    means = torch.stack([x[y == digit].mean(0).flatten() for digit in range(10)])
    layer = nn.Linear(784, 10)
    layer.load_state_dict({"weight": means, "bias": -(means**2).sum(1) / 2})
    return nn.Sequential(nn.Flatten(), layer)


def _peak() -> float:
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e6


def memory() -> list[dict[str, Any]]:
    """The memory for 500 and 5,000 digits, beyond the examples returned. Needs Linux.

    The linear model shows the evaluation's own needs. With a convolutional one, torch also keeps a
    compiled kernel for each size of batch that it has met, up to a fixed number.
    """
    names, counts = ("linear", "linear", "mnist_cnn", "mnist_cnn"), 2 * (500, 5000)
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        return list(pool.map(growth, names, counts))


def evaluation() -> dict[str, Any]:
    """Robust accuracy and time beside AutoAttack's, and memory against the number of inputs.

    ``only`` counts the images that one side fooled and the other did not.
    """
    with one_thread():
        rows, sparse = ([compare(*case) for case in each] for each in (CASES, SPARSE_CASES))
        command = photos()
    return {
        "clock": "CPU seconds on one thread",
        "comparisons": rows,
        "sparse": sparse,
        "photos": command,
        "memory": memory(),
    }
