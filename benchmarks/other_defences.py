"""The defences, and the attacks on training and privacy, that have no part of their own.

The races follow the rules of :mod:`benchmarks.domains`.
"""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any

import opacus
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.data import DataLoader, TensorDataset

import advml
from advml import poisoning, privacy
from advml.defences import certified_training
from advml.defences.certified import RAMP, scaled_adamw
from advml.fitting import Shuffled, fit
from advml.models.architectures import Standardise, small_convnet, sparse_init, strided_convnet
from benchmarks import backdoors, plain_loops, smoothing, verification
from benchmarks.domains import Race, efforts
from benchmarks.poisoning import label_flipping, sanitising
from benchmarks.privacy import linear_extraction, losses

ROWS, LR = 10_000, 0.01


def certified(eps: float = 0.2, epochs: int = 3) -> Race:
    """Both sides have our start, optimiser and ramp. Quality is the accuracy certified by IBP."""
    from auto_LiRPA import BoundedModule, BoundedTensor, PerturbationLpNorm

    sparse_init(start := strided_convnet())
    batches, test = Shuffled(*advml.data.mnist(ROWS, "train"), 100), advml.data.mnist(2000, "test")

    def theirs(epochs: int) -> nn.Module:
        model, steps = copy.deepcopy(start), epochs * len(batches)
        bounded = BoundedModule(model, test[0][:2])
        optimiser = scaled_adamw(bounded.parameters(), LR, 0.01)
        schedule = torch.optim.lr_scheduler.OneCycleLR(
            optimiser, [group["lr"] for group in optimiser.param_groups], steps
        )
        for step, (x, y) in enumerate(batch for _ in range(epochs) for batch in batches):
            now = eps * min(1, step / (RAMP * steps))
            box = PerturbationLpNorm(x_L=(x - now).clamp(0, 1), x_U=(x + now).clamp(0, 1))
            rows = F.one_hot(y, 10)[:, None] - torch.eye(10)
            lower, _ = bounded.compute_bounds((BoundedTensor(x, box),), C=rows, method="IBP")
            optimiser.zero_grad()
            F.cross_entropy(-lower, y).backward()
            optimiser.step()
            schedule.step()
        return model.eval()

    def ours(epochs: int) -> nn.Module:
        return certified_training(start, batches, eps=eps, epochs=epochs, lr=LR)

    def quality(model: nn.Module) -> float:
        return float(advml.verify(model, *test, eps=eps, method="ibp").certified.float().mean())

    mine = efforts("epochs", ours, epochs, epochs + 1)
    return Race("auto_LiRPA", efforts("epochs", theirs, epochs), mine, quality)


def private(epsilon: float = 3, epochs: int = 3) -> Race:
    """Opacus has its default way of finding each example's gradient. Quality is the accuracy."""
    start, data = small_convnet(), advml.data.mnist(ROWS, "train")

    def theirs(epochs: int) -> nn.Module:
        model = copy.deepcopy(start)
        wrapped, optimiser, loader = opacus.PrivacyEngine().make_private_with_epsilon(
            module=model,
            optimizer=torch.optim.Adam(model.parameters(), LR),
            data_loader=DataLoader(TensorDataset(*data), 256),
            target_epsilon=epsilon,
            target_delta=1e-5,
            epochs=epochs,
            max_grad_norm=1,
        )
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, LR, epochs * len(loader))
        for x, y in (batch for _ in range(epochs) for batch in loader):
            optimiser.zero_grad()
            F.cross_entropy(wrapped(x), y).backward()
            optimiser.step()
            schedule.step()
        return model.eval()

    def ours(epochs: int) -> nn.Module:
        return privacy.dp_sgd(start, data, epsilon=epsilon, epochs=epochs, lr=LR)

    return Race(
        "Opacus",
        efforts("epochs", theirs, epochs),
        efforts("epochs", ours, epochs, epochs + 1),
        lambda model: advml.training.accuracy(model, *advml.data.mnist(split="test")),
    )


def triggers() -> Race:
    """Quality is the median size of a trigger, divided by the size for the backdoor's class.

    It is zero unless that trigger works on 80% of the test digits.
    """
    target, (x, _) = backdoors.TARGET, advml.data.mnist(1400, "test")
    data = advml.data.mnist(ROWS, "train")
    poisoned = poisoning.plant(data, backdoors.TRIGGER, target=target, fraction=0.01)
    model = fit(small_convnet(), Shuffled(*poisoning.tensors(poisoned), 100), epochs=3, lr=LR)

    def ours(steps: int) -> Tensor:
        found = poisoning.neural_cleanse(model, x[:400], steps=steps).triggers
        return torch.stack([torch.stack([each.mask, each.pattern]) for each in found])

    def quality(found: Tensor) -> float:
        (mask, pattern), sizes = found[target], found[:, 0].flatten(1).sum(1)
        rate = (model(x[400:].lerp(pattern, mask)).argmax(1) == target).float().mean()
        return float(sizes.median() / sizes[target] * (rate >= 0.8))

    theirs = efforts("steps", partial(plain_loops.neural_cleanse, model, x[:400], 10), 100)
    return Race("a plain loop", theirs, efforts("steps", ours, 50, 100, 200), quality)


def inversion() -> Race:
    """Quality is the mean PSNR of four photos, each from its own gradient."""
    model = nn.Sequential(
        *(Standardise(0.5, 0.25), nn.Conv2d(3, 32, 3, 1, 1), nn.ReLU()),
        *(nn.Conv2d(32, 32, 3, 2, 1), nn.ReLU(), nn.Flatten(), nn.Linear(8192, 10)),
    )
    x, y = advml.data.cifar10(4, "test")
    shared = [
        (torch.autograd.grad(F.cross_entropy(model(photo), label), [*model.parameters()]), label)
        for photo, label in zip(x.split(1), y.split(1), strict=True)
    ]

    def each(invert: Any, steps: int) -> Tensor:
        return torch.cat([invert(model, g, x[:1].shape, label, steps=steps) for g, label in shared])

    def ours(*args: Any, steps: int) -> Tensor:
        return privacy.invert_gradient(*args, steps=steps).adversarial

    return Race(
        "a plain loop",
        efforts("steps", partial(each, plain_loops.invert_gradient), 400),
        efforts("steps", partial(each, ours), 50, 100, 200, 400),
        lambda found: float(-10 * (found - x).square().mean((1, 2, 3)).log10().mean()),
    )


RACES: dict[str, Callable[[], Race]] = {
    "smoothing.predict, digits": partial(smoothing.prediction, "mnist_robust", 20),
    "smoothing.predict, ResNet-20": partial(smoothing.prediction, "cifar_noisy", 8),
    "verify, IBP": verification.intervals,
    "verify, branch and bound": verification.search,
    "certified_training": certified,
    "dp_sgd": private,
    "centroid_check": partial(sanitising, "centroid_check"),
    "neighbour_check": partial(sanitising, "neighbour_check"),
    "neural_cleanse": triggers,
    "flip_labels": label_flipping,
    "plant and backdoor": backdoors.badnets,
    "loss_attack": losses,
    "extract_linear": linear_extraction,
    "invert_gradient": inversion,
}
