"""Query attacks, transfer and EoT against their peers, on a small input and on a larger one."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import safetensors.torch
import torch
import torchattacks
from art.attacks import evasion as art
from art.estimators.classification import PyTorchClassifier
from torch import Tensor, nn
from torchvision.models.resnet import BasicBlock

import advml
from advml import paths
from advml.core.devices import seeded
from advml.models import Recipe
from advml.transforms import camera
from benchmarks import subjects
from benchmarks.contenders import Attack, Contender, ours
from benchmarks.measure import one_thread

Run = dict[str, Any]
TRIALS = 10
"""How many fresh transformations judge each example of EoT."""


def resnet14() -> nn.Module:
    """He et al.'s CIFAR-10 network with two blocks in each stage, from torchvision's blocks."""
    layers = [nn.Conv2d(3, 16, 3, padding=1, bias=False), nn.BatchNorm2d(16), nn.ReLU()]
    for inputs, outputs in (16, 16), (16, 32), (32, 64):
        skip = nn.Sequential(nn.Conv2d(inputs, outputs, 1, 2, bias=False), nn.BatchNorm2d(outputs))
        layers.append(BasicBlock(inputs, outputs, *((2, skip) if outputs > inputs else ())))
        layers.append(BasicBlock(outputs, outputs))
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, 10))


def model(name: str) -> nn.Module:
    """A fresh copy of a subject, or of a ResNet-14 that is trained for one epoch."""
    if name != "resnet14":
        return subjects.model(name)
    file = subjects.FOLDER / "resnet14.safetensors"
    if not file.exists():
        recipe = Recipe(resnet14, "cifar10", epochs=1, lr=1e-2)
        trained = advml.training.train(recipe, *advml.data.cifar10(split="train")).state_dict()
        weights = {key: value.contiguous() for key, value in trained.items()}
        paths.write_atomically(file, safetensors.torch.save(weights))
    network = resnet14()
    network.load_state_dict(safetensors.torch.load_file(file))
    return network.eval()


@cache
def inputs(name: str, count: int) -> tuple[Tensor, Tensor]:
    """The first test images that the model gets right, or else the subject's usual inputs."""
    data = {"resnet14": advml.data.cifar10, "resnet18_224": advml.data.imagenet}
    if name not in data:
        return subjects.inputs(name, count)
    x, y = data[name](3 * count + 8, "test")
    right = advml.training.predictions(model(name), x) == y
    return x[right][:count], y[right][:count]


def square(norm: str, eps: float, queries: int) -> list[Contender]:
    """Ours with all the queries and with half of them, and torchattacks with all."""

    def theirs(model: nn.Module, x: Tensor, y: Tensor) -> Tensor:
        return torchattacks.Square(model, norm.capitalize(), eps, queries)(x, y)

    return [
        ours("square", "", eps=eps, norm=norm, queries=queries),
        ours("square", "", "square, half the queries", eps=eps, norm=norm, queries=queries // 2),
        Contender("torchattacks", "Square", "", theirs),
    ]


def from_art(build: Callable[[PyTorchClassifier], Any]) -> Attack:
    """One of ART's attacks, on the model's probabilities."""

    def attack(model: nn.Module, x: Tensor, y: Tensor) -> Tensor:
        with torch.no_grad():
            classes = model(x[:1]).shape[1]
        scores = nn.Sequential(model, nn.Softmax(1))
        classifier = PyTorchClassifier(
            scores, nn.NLLLoss(), x.shape[1:], classes, clip_values=(0, 1), device_type="cpu"
        )
        return torch.from_numpy(
            build(classifier).generate(x.numpy(), torch.eye(classes)[y].numpy())
        )

    return attack


def simba(norm: str, eps: float, queries: int) -> list[Contender]:
    """ART queries both signs of a direction. Its step is the longest that stays within ``eps``."""
    steps = queries // 2
    settings = {"max_iter": steps, "epsilon": eps / math.sqrt(steps), "freq_dim": 28}
    theirs = from_art(partial(art.SimBA, verbose=False, **settings))
    mine = ours("simba", "", eps=eps, norm=norm, queries=queries)
    return [mine, Contender("ART", "SimBA", "", theirs)]


def zoo(norm: str, eps: float, queries: int) -> list[Contender]:
    """ART minimises the distance, so it is given one large constant and judged within ``eps``."""
    settings = {"max_iter": queries // 33, "nb_parallel": 16, "initial_const": 10.0}
    settings |= {"learning_rate": 0.1, "variable_h": 0.01}
    flags = dict.fromkeys(("use_resize", "use_importance", "abort_early", "verbose"), False)
    theirs = from_art(partial(art.ZooAttack, **settings, **flags))
    mine = ours("zoo", "", eps=eps, norm=norm, queries=queries)
    return [mine, Contender("ART", "ZooAttack", "", theirs)]


def transfer(_: str, eps: float, steps: int) -> list[Contender]:
    """Both sides use momentum and input diversity."""

    def theirs(model: nn.Module, x: Tensor, y: Tensor) -> Tensor:
        return torchattacks.DIFGSM(model, eps, eps / 4, steps, decay=1.0)(x, y)

    mine = ours("transfer", "", eps=eps, steps=steps)
    return [mine, Contender("torchattacks", "DIFGSM with momentum", "", theirs)]


def eot(_: str, eps: float, steps: int) -> list[Contender]:
    """Both sides take one sample of the same transformation in each step. Ours tests once."""

    def theirs(model: nn.Module, x: Tensor, y: Tensor) -> Tensor:
        seen = nn.Sequential(camera(), model).eval()  # type: ignore[call-overload]
        return torchattacks.EOTPGD(seen, eps, eps / 4, steps, eot_iter=1)(x, y)

    mine = ours("eot", "", eps=eps, steps=steps, trials=1)
    return [mine, Contender("torchattacks", "EOTPGD", "", theirs)]


@dataclass(frozen=True)
class Race:
    """One attack on one model. ``effort`` is the queries, or the steps of a gradient attack."""

    attack: Callable[[str, float, int], list[Contender]]
    model: str
    count: int
    norm: str
    eps: float
    effort: int
    target: str | None = None
    """The model that judges, if it is not the one that is attacked."""

    @property
    def name(self) -> str:
        return f"{self.attack.__name__}, {self.model}, {self.count} inputs, {self.norm}"


RACES = [
    Race(square, "resnet14", 64, "linf", 4 / 255, 1000),
    Race(square, "resnet14", 1, "linf", 0.5 / 255, 1000),
    Race(square, "resnet14", 24, "l2", 0.5, 1000),
    Race(square, "cifar_vit", 16, "linf", 4 / 255, 1000),
    Race(square, "mobilenet_224", 4, "linf", 8 / 255, 300),
    Race(simba, "resnet14", 12, "l2", 1, 1000),
    Race(simba, "mobilenet_224", 4, "l2", 5, 300),
    Race(zoo, "resnet14", 12, "l2", 1, 1000),
    Race(zoo, "mobilenet_224", 4, "l2", 5, 300),
    Race(transfer, "resnet14", 200, "linf", 8 / 255, 10, target="cifar_vgg"),
    Race(transfer, "resnet18_224", 16, "linf", 8 / 255, 10, target="mobilenet_224"),
    Race(eot, "resnet14", 64, "linf", 8 / 255, 40),
    Race(eot, "resnet18_224", 4, "linf", 4 / 255, 20),
]


@torch.no_grad()
def success(race: Race, x: Tensor, adversarial: Tensor, y: Tensor) -> float:
    """The success rate, in plain torch. An output that breaks the budget counts as a failure."""
    size = (adversarial - x).double().flatten(1).norm(p=float(race.norm[1:]), dim=1)
    valid = (size <= race.eps * (1 + 1e-4)) & ((adversarial - 0.5).abs() <= 0.5001).flatten(1).all(
        1
    )
    judge = model(race.target or race.model)
    right = judge(x).argmax(1) == y
    with seeded(1):
        views = [camera()(adversarial) for _ in range(TRIALS * (race.attack is eot))]
    fooled = torch.stack([judge(view).argmax(1) != y for view in views or [adversarial]])
    return float((fooled & valid)[:, right].float().mean())


def timed(race: Race, contender: Contender) -> Run:
    network, (x, y) = model(race.model), inputs(race.model, race.count)
    rows: list[int] = []
    network.register_forward_pre_hook(lambda _, args: rows.append(len(args[0])))
    with seeded(0):
        started = time.process_time()
        adversarial = contender.attack(network, x, y).detach()
        seconds = time.process_time() - started
    run = {"library": contender.library, "method": contender.method, "seconds": seconds}
    return run | {"passes": sum(rows) / len(x), "success": success(race, x, adversarial, y)}


@one_thread()
def measure(race: Race) -> dict[str, Any]:
    """Each contender's run, and the speed-up of ours."""
    x, y = inputs(race.model, race.count)
    for contender in race.attack(race.norm, race.eps, 1 if race.effort < 50 else 34):
        contender.attack(model(race.model), x[:1], y[:1])  # the first call imports modules
    contenders = race.attack(race.norm, race.eps, race.effort)
    runs = [timed(race, contender) for contender in contenders]
    print(f"  {race.name}")
    for run in runs:
        print(
            f"    {run['library']:14}{run['method']:28}{run['seconds']:7.2f} s"
            f"{run['passes']:7.0f} passes{run['success']:8.1%}",
            flush=True,
        )
    settings = {"eps": race.eps, "effort": race.effort}
    return settings | {"runs": runs, "speed_up": runs[-1]["seconds"] / runs[0]["seconds"]}
