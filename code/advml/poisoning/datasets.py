"""Reading a training set, and poisoning it without changing the original."""

import operator
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset, IterableDataset, Subset, TensorDataset

from advml import loaders
from advml.core import checks
from advml.core.devices import seeded
from advml.core.rows import owned

Data = Any
"""A ``Dataset`` whose items are an input and its class, or a pair ``(x, y)`` of arrays."""


def as_dataset(data: Data) -> Any:
    """``data`` as a data set whose rows have numbers. A pair ``(x, y)`` is copied to the CPU."""
    if isinstance(data, DataLoader | IterableDataset):
        raise TypeError(
            f"Rows are identified by their index, which a {type(data).__name__} does not have. "
            "Pass a Dataset that can be indexed, such as loader.dataset, or a pair (x, y)."
        )
    if not loaders.is_data_set(data):
        if not (isinstance(data, tuple | list) and len(data) == 2):
            raise TypeError(
                f"The data must be a Dataset or a pair (x, y), not a {type(data).__name__}. "
                "Give inputs and labels as one argument, in brackets: (x, y)."
            )
        x = checks.inputs(data[0], None).cpu()
        checks.one_per_input(data[1], x, "y")
        data = TensorDataset(x, _classes(data[1]))
    if not len(data):
        raise ValueError("The data set is empty.")
    return data


def tensors(data: Data, *, copy: bool = True) -> tuple[Tensor, Tensor]:
    """Copy all the inputs and labels of a ``Dataset`` or a pair ``(x, y)`` into two CPU tensors.

    Random transforms are drawn once, with a fixed seed. With ``copy=False`` the inputs may share
    memory with a ``TensorDataset``, so do not change them.
    """
    given, data = data, as_dataset(data)
    if isinstance(data, Poisoned):
        x, y = tensors(data.clean, copy=False)
        x, y = torch.cat([x, data.x[: data.added]]), torch.cat([y, data.y[: data.added]])
        x[data.rows], y[data.rows] = data.x, data.y
        return x, y
    if type(data) is TensorDataset and len(data.tensors) > 1:
        x, y = data.tensors[:2]
    else:
        with seeded(0):
            inputs, labels = zip(*loaders.batches(data)[0], strict=True)
        if labels[0] is None:
            raise ValueError("The data set has no labels. Make each item a pair (input, label).")
        x, y = torch.cat(inputs), torch.cat(labels)
    if (copy and data is given) or not (x.is_floating_point() and x.is_contiguous()):
        x = checks.inputs(x, None)
    x = x.detach().cpu()
    if x.numel() and not all(end.isfinite() for end in x.aminmax()):
        raise ValueError("The inputs contain NaN or infinity. Remove or repair those rows first.")
    return x, _classes(y)


def check_fraction(fraction: float) -> None:
    """Refuse a fraction of the rows that is none of them, all of them or a percentage."""
    if not 0 < fraction < 1:
        raise ValueError(f"fraction must be between 0 and 1, not {fraction!r}. For 1%, pass 0.01.")


def number_of_rows(fraction: float, total: int) -> int:
    """How many rows make up this fraction of a training set. At least one must."""
    check_fraction(fraction)
    if not (count := round(fraction * total)):
        raise ValueError(f"fraction={fraction:g} of {total} rows is no row. Raise the fraction.")
    return count


def classes_in(y: Tensor) -> Tensor:
    """The classes that occur in these labels, in order. There must be at least two."""
    if len(classes := y.unique()) < 2:
        raise ValueError(f"Every label is {int(y[0])}. Pass a training set of two or more classes.")
    return classes


class Poisoned(Dataset):
    """A view of a training set in which some rows are replaced or added.

    The original is not changed. Every item has the form of the original's items, so the same
    training code reads both. A poisoned row is fixed: the original's random transforms do not
    apply to it, so put any augmentation in the training function.

    Args:
        clean: A ``Dataset``, or a pair ``(x, y)``.
        rows: The indices of the poisoned rows. Those from ``len(clean)`` upwards are added.
        x: The input of each of those rows.
        y: The class of each, or one class for all.
    """

    def __init__(self, clean: Data, rows: Any, x: Any, y: Any) -> None:
        self.clean = as_dataset(clean)
        first = tensors(Subset(self.clean, [0]))[0]
        self.rows = owned(rows, None).cpu()
        self.x = checks.inputs(x, None).to(first)
        y = owned(y, None)
        self.y = _classes(y if y.ndim else y.expand(len(self.x)))
        if self.x.shape != (*self.rows.shape, *first.shape[1:]) or self.y.shape != self.rows.shape:
            raise ValueError(
                f"x has shape {tuple(self.x.shape)} and y {tuple(self.y.shape)}. For rows of shape "
                f"{tuple(self.rows.shape)}, give one input of shape {tuple(first.shape[1:])} and "
                "one class for each index."
            )
        self.added = int((self.rows >= len(self.clean)).sum())
        self._position = {row: position for position, row in enumerate(self.rows.tolist())}
        valid = all(type(row) is int and 0 <= row < len(self) for row in self._position)
        if not valid or len(self._position) < len(self.rows):
            raise ValueError(
                f"rows must be distinct indices below {len(self.clean)}, or follow on from it "
                "with no gap. For a Boolean mask, pass mask.nonzero()[:, 0]."
            )
        self.rows = self.rows.long()

    @classmethod
    def adding(cls, clean: Data, x: Any, y: Any) -> Self:
        """The training set with these rows added at its end."""
        clean = as_dataset(clean)
        return cls(clean, len(clean) + torch.arange(len(x)), x, y)

    @property
    def mask(self) -> Tensor:
        """For each row, whether it is poisoned."""
        return torch.zeros(len(self), dtype=torch.bool).index_fill_(0, self.rows, True)

    def __len__(self) -> int:
        return len(self.clean) + self.added

    def __getitem__(self, index: int) -> Any:
        index = range(len(self))[operator.index(index)]
        if (position := self._position.get(index)) is None:
            return self.clean[index]
        item = self.clean[index if index < len(self.clean) else 0]
        new = dict(zip(_keys(item), (self.x[position], self.y[position]), strict=True))
        if isinstance(item, Mapping):
            return {key: _like(old, new.get(key)) for key, old in item.items()}
        values = [_like(old, new.get(key)) for key, old in enumerate(item)]
        return getattr(item, "_make", type(item))(values)  # a named tuple has _make

    def __repr__(self) -> str:
        changed = len(self.rows) - self.added
        return f"Poisoned({len(self):,} rows: {changed:,} changed, {self.added:,} added)"


def _keys(item: Any) -> Sequence[Any]:
    """Where an item keeps its input and its label."""
    if isinstance(item, Mapping):
        return [loaders.key_in(item, keys) for keys in (loaders.INPUT_KEYS, loaders.LABEL_KEYS)]
    return 0, 1


def _like(old: Any, new: Tensor | None) -> Any:
    """``new`` in the type of ``old``, since a loader cannot put two types in one batch."""
    if new is None:
        return old
    if isinstance(old, Tensor):
        return new.to(old, copy=True).reshape(old.shape)
    if isinstance(old, np.ndarray):
        return new.numpy().astype(old.dtype).reshape(old.shape)
    return type(old)(new.item())


def _classes(labels: Any) -> Tensor:
    if not isinstance(labels, Tensor) and np.asarray(labels).dtype.kind not in "biuf":
        raise TypeError("Labels must be class numbers. Replace each name by its index in a list.")
    y = owned(labels, None).cpu()
    y = y[:, 0] if y.shape[1:] == (1,) else y
    if y.ndim != 1 or (y != y.long()).any() or (y < 0).any():
        raise ValueError(
            "Each label must be one class number, from 0 upwards. For one-hot rows pass "
            "y.argmax(1), and for labels of -1 and 1 pass y > 0."
        )
    return y.long()
