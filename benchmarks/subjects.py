"""The models that the benchmark attacks, each with inputs that it gets right."""

from functools import cache
from typing import Any

import safetensors.torch
import timm
import torch
from torch import Tensor, nn

import advml
from advml import paths, training
from advml.models import Recipe, Standardised

FOLDER = paths.ROOT / "_build" / "bench"

HUB: dict[str, tuple[str, dict[str, Any]]] = {
    "resnet18": ("resnet18.tv_in1k", {}),
    "vit_tiny": ("vit_tiny_patch16_224.augreg_in21k_ft_in1k", {"img_size": 96}),
    "efficientnet": ("efficientnet_b0.ra_in1k", {}),
    "convnext": ("convnext_atto.d2_in1k", {}),
    "densenet": ("densenet121.tv_in1k", {}),
    "resnet50": ("resnet50.a1_in1k", {}),
    "regnet": ("regnety_002.pycls_in1k", {}),
    "mobilenet": ("mobilenetv3_small_100.lamb_in1k", {}),
    "resnext": ("resnext50_32x4d.a1h_in1k", {}),
    "inception": ("inception_v3.tv_in1k", {}),
    "deit": ("deit_tiny_patch16_224.fb_in1k", {}),
    "mobilenet_v2": ("mobilenetv2_100.ra_in1k", {}),
}
SIDES = {"resnet18": 64, "vit_tiny": 96, "resnet18_224": 224, "mobilenet_224": 224}
SIDES |= {"efficientnet": 96, "convnext": 96, "densenet": 64, "resnet50_224": 224}
SIDES |= {"regnet": 96, "mobilenet": 128}
SIDES |= {"resnext": 96, "inception": 128, "deit_224": 224, "mobilenet_v2": 128}


def plain_cnn() -> nn.Module:
    """The MNIST network of Carlini and Wagner (2017): four convolutions, three linear layers."""
    return nn.Sequential(
        *(nn.Conv2d(1, 32, 3), nn.ReLU(), nn.Conv2d(32, 32, 3), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(32, 64, 3), nn.ReLU(), nn.Conv2d(64, 64, 3), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(1024, 200), nn.ReLU(), nn.Linear(200, 200), nn.ReLU()),
        nn.Linear(200, 10),
    )


def strided_cnn() -> nn.Module:
    """The MNIST network of Kolter and Madry's tutorial: strided convolutions, and no pooling."""
    widths = (1, 32, 1), (32, 32, 2), (32, 64, 1), (64, 64, 2)
    layers = [each for a, b, step in widths for each in (nn.Conv2d(a, b, 3, step, 1), nn.ReLU())]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(3136, 100), nn.ReLU(), nn.Linear(100, 10))


TRAINED = {
    "plain_cnn": Recipe(plain_cnn, "mnist", epochs=1, lr=2e-3),
    "strided_robust": Recipe(strided_cnn, "mnist", epochs=1, lr=2e-3, eps=0.1, attack_steps=1),
}


def model(name: str, **changes: Any) -> nn.Module:
    """A fresh copy, as a user would have it: float32, in evaluation mode, nothing frozen.

    ``changes`` are further settings for a model from ``timm``.
    """
    if recipe := TRAINED.get(name):
        file = FOLDER / f"{name}.safetensors"
        if not file.exists():
            trained = training.train(recipe, *advml.data.mnist(split="train")).state_dict()
            weights = {key: value.contiguous() for key, value in trained.items()}
            paths.write_atomically(file, safetensors.torch.save(weights))
        network = recipe.architecture()
        network.load_state_dict(safetensors.torch.load_file(file))
        return network.eval()
    if name in SIDES:
        hub_name, settings = HUB[name.removesuffix("_224")]
        network = timm.create_model(hub_name, pretrained=True, **settings, **changes)
        config = timm.data.resolve_model_data_config(network)
        return Standardised(network, config["mean"], config["std"]).eval()
    return advml.models.load(name)


@cache
def inputs(name: str, count: int) -> tuple[Tensor, Tensor]:
    """The first test images that the model gets right, or crops of photos with its answers."""
    network = model(name)
    if name in SIDES:
        x, y = _crops(count, SIDES[name]), None
    else:
        x, y = (advml.data.cifar10 if "cifar" in name else advml.data.mnist)(split="test")
        x, y = x[: 2 * count + 8], y[: 2 * count + 8]
    with torch.no_grad():
        predicted = torch.cat([network(batch).argmax(1) for batch in x.split(128)])
    right = slice(None) if y is None else predicted == y
    return x[right][:count], predicted[right][:count]


def _crops(count: int, side: int) -> Tensor:
    photos = torch.cat([advml.data.photo(name, size=256) for name in advml.data.PHOTOS])
    corners = torch.randint(257 - side, (count, 2), generator=torch.Generator().manual_seed(0))
    return torch.stack(
        [
            photos[index % len(photos), :, top : top + side, left : left + side]
            for index, (top, left) in enumerate(corners.tolist())
        ]
    )
