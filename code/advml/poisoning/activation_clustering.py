"""Checking a training set for a backdoor, by clustering a model's features within each class."""

import math
from typing import Literal

import torch
from torch import Tensor, nn

from advml.core import checks
from advml.core.devices import batch_size, seeded
from advml.core.model import Network, tensor_in, wrapped
from advml.poisoning.data_check import DataCheck
from advml.poisoning.datasets import Data, as_dataset, tensors

Layer = nn.Module | Literal["features", "input"]

COMPONENTS, STARTS, ITERATIONS = 32, 32, 12
SMALLEST_CLUSTER = 30
"""With fewer rows, a few outliers look like a cluster in some direction."""
SMALLEST_CLASS = 100
DEVIATIONS = 3.5
"""A row belongs to the small cluster if it is this many standard deviations from the large one."""


def activation_clustering(
    model: Network, data: Data, *, threshold: float = 6.0, layer: Layer | None = None
) -> DataCheck:
    """Is my training set poisoned? Look in each class for a separate cluster of features.

    This is our variant of the method of Chen et al. (2019). It whitens the leading principal
    components, starts 2-means from many points, and flags a class only if its two clusters are far
    apart. It needs no estimate of the amount of poison, and no trusted data.

    Args:
        model: A classifier that was trained on ``data``. Another model has not learnt the trigger,
            so its features do not show it.
        data: The training set, without random augmentation.
        threshold: The least distance between the two clusters' means, in their own standard
            deviations (Ashman's D). The default was chosen on MNIST and CIFAR-10.
        layer: What is clustered: the output of a module, the ``"input"`` itself, or ``"features"``,
            the input of the last ``nn.Linear`` that the model calls. By default a row is flagged
            by either of the last two, since the features can miss a strong blended trigger.
    """
    checks.positive(threshold, "threshold")
    data = as_dataset(data)
    x, y = tensors(data, copy=False)
    classes, counts = y.unique(return_counts=True)
    if not (large := counts >= SMALLEST_CLASS).any():
        raise ValueError(
            f"No class has the {SMALLEST_CLASS} rows that clustering needs. Pass the whole "
            "training set, or inspect so few rows by eye."
        )
    scores, flagged = torch.zeros(len(y)).double(), torch.zeros(len(y), dtype=torch.bool)
    layers: list[Layer] = ["features", "input"] if layer is None else [layer]
    with seeded(0):
        for features in (_features(model, x, each) for each in layers):
            for label in classes[large].tolist():
                rows = y == label
                separation, deviations = _split(_whitened(features[rows], label))
                score = separation * (deviations.double() - DEVIATIONS).sigmoid()
                scores[rows] = scores[rows].maximum(score)
                flagged[rows] |= (deviations > DEVIATIONS) & (separation > threshold)
    limits = (
        "It cannot detect poison that the model has not learnt, that is spread over several "
        f"clusters or designed to have normal features, or of fewer than {SMALLEST_CLUSTER} rows "
        "or more than half of a class."
    )
    if small := classes[~large].tolist():
        limits += f" Not checked, with under {SMALLEST_CLASS} rows each: classes {small}."
    return DataCheck("Activation clustering", data, scores, flagged, limits)


def _features(model: Network, x: Tensor, layer: Layer) -> Tensor:
    if layer == "input":
        return x.reshape(len(x), -1)
    if not (layer == "features" or isinstance(layer, nn.Module)):
        raise TypeError(
            'layer must be "features", "input" or a module, such as model.get_submodule(name).'
        )
    seen: list[Tensor] = []
    features = []
    with wrapped(model) as call:
        call.first_call(x[:1].to(call.device))
        watched = [layer] if isinstance(layer, nn.Module) else call.modules
        for module in watched:
            if module is layer or isinstance(module, nn.Linear):
                hook = module.register_forward_hook(
                    lambda own, given, out: seen.append(tensor_in(out if own is layer else given))
                )
                call.undo.enter_context(hook)
        for part in x.split(batch_size(x)):
            call(part.to(call.device))
            if not seen or len(seen[-1]) != len(part):
                raise ValueError(
                    "The features were not found. Pass layer=, a late module that the model calls "
                    "and that returns one row for each input. The model must not be scripted."
                )
            features.append(seen[-1].reshape(len(part), -1).to("cpu", torch.float32, copy=True))
            seen.clear()
    return torch.cat(features)


def _whitened(features: Tensor, label: int) -> Tensor:
    """The leading principal components, each scaled to a variance near 1."""
    features = features - features[:1].to(torch.promote_types(features.dtype, torch.float32))
    spread = features.abs().max()
    if not 0 < spread < math.inf:
        raise ValueError(
            f"The features of class {label} are NaN or all equal, so nothing can be checked. Pass "
            "the model that was trained on this data, with the inputs scaled as in training."
        )
    features = features.div_(spread).float()  # so that float32 is precise enough
    features -= features.mean(0)
    if features.shape[1] > 8 * COMPONENTS:  # an exact decomposition would be slow
        features = features @ _leading_subspace(features)
    features = features.double()
    variances, axes = torch.linalg.eigh(features.T @ features / len(features))
    kept = min(COMPONENTS, len(features) // 12)  # few rows separate by chance in many dimensions
    return (features @ axes[:, -kept:] / (variances[-kept:] + 1e-3 * variances[-1]).sqrt()).float()


def _leading_subspace(a: Tensor) -> Tensor:
    """A basis that nearly spans the leading principal axes (Halko et al., 2011)."""
    wide = len(a) < a.shape[1]
    basis = torch.randn(min(a.shape), 2 * COMPONENTS, dtype=torch.float64).float()
    for iteration in range(4):
        basis = torch.linalg.qr(a.T @ (basis if wide and not iteration else a @ basis)).Q
    return basis


def _split(z: Tensor) -> tuple[Tensor, Tensor]:
    """Run 2-means from many starts at once, and keep the split whose clusters are best separated.

    Returns Ashman's D, and each row's distance from the large cluster towards the small one.
    """
    # After whitening, the rows of a small separate cluster tend to be far from the mean.
    ranks = (torch.linspace(0, 1, STARTS) ** 2 * (len(z) // 2)).long()
    start = z[z.norm(dim=1).argsort(descending=True)[ranks]].repeat(2, 1)
    position = start @ z.T
    small = position >= position.topk(SMALLEST_CLUSTER).values[:, -1:]
    for iteration in range(ITERATIONS):
        position = small.to(z) @ z @ z.T  # z has mean 0, so both centres are on this line
        (near, near_var), (far, far_var) = (_moments(position, s) for s in (~small, small))
        # The midpoint can divide a wide cluster, so half of the runs cut nearer to the narrow one.
        cut = (1 / (1 + (far_var / near_var).sqrt())).nan_to_num(0.5).clamp(0.25, 0.5)
        cut[: STARTS if iteration >= 3 else None] = 0.5
        small = position > near.lerp(far, cut)
    (near, near_var), (far, far_var) = (_moments(position, s) for s in (~small, small))
    floor = 1e-6 * (far - near) ** 2  # equal rows have no variance
    separation = (far - near) / ((near_var + far_var) / 2 + floor).sqrt()
    count = small.sum(1, keepdim=True)
    valid = (count >= SMALLEST_CLUSTER) & (2 * count <= len(z))
    separation = separation.where(valid, 0).nan_to_num(0)
    best = separation.argmax()
    deviations = (position - near) / (near_var + floor).sqrt()
    return separation[best], deviations[best].nan_to_num(0)


def _moments(values: Tensor, chosen: Tensor) -> tuple[Tensor, Tensor]:
    """The mean and the variance of the chosen values in each row."""
    weights = chosen.to(values)
    weights /= weights.sum(1, keepdim=True).clamp(min=1)
    weighted = weights * values
    mean = weighted.sum(1, keepdim=True)
    return mean, ((weighted * values).sum(1, keepdim=True) - mean**2).clamp(min=0)
