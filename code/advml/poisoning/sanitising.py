"""Data sanitisation: finding training rows that are unlike the rest of their class."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from advml.core import checks
from advml.core.accelerate import kernels
from advml.core.model import Network
from advml.core.rows import flat
from advml.poisoning.data_check import DataCheck
from advml.poisoning.datasets import Data, as_dataset, check_fraction, classes_in, tensors
from advml.poisoning.retraining import outputs_of


def centroid_check(
    data: Data, *, fraction: float = 0.05, features: Network | None = None
) -> DataCheck:
    """Flag the rows furthest from the mean of their class: the sphere, or L2, defence.

    A row's score is that distance, divided by the median distance in its class.

    Args:
        data: The training set.
        fraction: Of each class, how many rows to flag, rounded up. So some are always flagged.
        features: Maps a batch of inputs to the vectors that are compared, such as a network
            without its last layer. By default the inputs are compared, so give a table's columns
            similar scales.
    """
    x, y = _vectors(data := as_dataset(data), features)
    check_fraction(fraction)
    scores, flagged = torch.zeros(len(y)), torch.zeros(len(y), dtype=torch.bool)
    for label in y.unique():
        rows = (y == label).nonzero()[:, 0]
        members = x.index_select(0, rows)
        distance = members.sub_(members.mean(0)).norm(dim=1)
        scores[rows] = distance / (distance.median() or distance.max() or 1)
        flagged[rows[distance.topk(math.ceil(round(fraction * len(rows), 6))).indices]] = True
    limits = (
        "It flags this fraction of any data set, and cannot detect poison that stays near the "
        "mean of its class."
    )
    return DataCheck("The centroid check", data, scores, flagged, limits)


def neighbour_check(data: Data, *, k: int = 5, features: Network | None = None) -> DataCheck:
    """Flag each row whose label is not the most common one among its nearest neighbours.

    A row's score is the lead of the most common other label over its own, as a fraction of ``k``.
    With the ``features`` of a network, this is the Deep k-NN defence (Peri et al., 2020).

    Args:
        data: The training set.
        k: How many neighbours vote. Choose more than twice the number of poisoned rows that may
            be near one another, and fewer than the rows in the smallest class.
        features: As for :func:`centroid_check`.
    """
    x, y = _vectors(data := as_dataset(data), features)
    labels = (y[:, None] == classes_in(y)).float()
    if checks.count(k, "k") >= len(y):
        raise ValueError(f"k={k} needs more than the {len(y)} rows of this data set. Lower k.")
    x, scores = x - x.mean(0), torch.zeros(len(y))  # the products are imprecise far from the origin
    # A row's distances are in the same order as |b|² / 2 - a · b, which is a linear layer.
    layer = -x, x.square().sum(1) / 2
    quick = kernels.Product(*layer) if kernels.has_onednn(x.dtype) else None
    for rows in torch.arange(len(y)).split(512):
        distance = quick(x[rows]) if quick else F.linear(x[rows], *layer)
        distance.scatter_(1, rows[:, None], math.inf)
        votes, own = labels[distance.topk(k, largest=False).indices].sum(1), labels[rows]
        scores[rows] = ((votes * (1 - own)).amax(1) - (votes * own).sum(1)) / k
    limits = (
        f"It cannot detect a group of more than {(k + 1) // 2} similar poisoned rows, since they "
        "vote for one another, or poison that lies among the rows of its own class."
    )
    return DataCheck("The nearest-neighbour check", data, scores, scores > 0, limits)


def _vectors(data: Data, features: Network | None) -> tuple[Tensor, Tensor]:
    x, y = tensors(data, copy=False)
    return flat(x if features is None else outputs_of(features, x)).float(), y
