"""Certified training: minimising a bound on the worst-case loss, instead of an attack's loss."""

import copy
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Unpack

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm
from torch.optim import Optimizer

from advml.core import checks, norms
from advml.core.devices import seeded
from advml.core.logits import as_classes
from advml.core.model import WrappedModel
from advml.fitting import Classifier, Loader, Options, cross_entropy, fit
from advml.verification.graph import Graph
from advml.verification.layers import Interval, Linear
from advml.verification.tracing import record

RAMP = 0.3
"""The fraction of the training over which the budget grows from 0. The bounds of an untrained
network at the full budget are so wide that it would learn to give one class to every input."""


def certified_training(
    model: nn.Module,
    loader: Loader,
    *,
    eps: float,
    epochs: int = 20,
    lr: float = 0.01,
    weight_decay: float = 0.01,
    bounds: tuple[Any, Any] | None = (0, 1),
    seed: int | None = None,
    **options: Unpack[Options],
) -> nn.Module:
    """Train a copy of a classifier on its interval bounds (IBP training; Gowal et al., 2018).

    The loss is the cross-entropy of the worst logits that the bounds allow in an L∞ ball. The
    result has tight bounds, so :func:`advml.verify` can certify it on other data.

    Args:
        model: A classifier that :func:`advml.verify` accepts, on the device where it is to be
            trained. It is left as it was. Start a new one from
            :func:`~advml.models.architectures.sparse_init`: with torch's initial weights, a short
            training often ends with one class for every input.
        loader: A ``DataLoader`` or a list that yields pairs of inputs and classes.
        eps: The L∞ budget, in the units of the inputs. It grows from 0 over the first 30% of the
            training. A little more than the budget to be certified often does better.
        epochs: Passes over ``loader``.
        lr: The peak learning rate of the biases. See :func:`scaled_adamw` for the weights.
        weight_decay: AdamW's weight decay.
        bounds: The valid range of the inputs, or ``None`` for no limit.
        seed: Fixes the order of the batches, and leaves torch's random state as it was.
        options: ``optimiser``, ``schedule``, ``ema`` and ``callback``. See
            :class:`advml.fitting.Options`.

    Returns:
        The trained copy, in evaluation mode.
    """
    with torch.inference_mode(False), seeded(seed, Classifier(model).weight.device):
        options.setdefault("optimiser", partial(scaled_adamw, lr=lr, weight_decay=weight_decay))
        loss = IntervalLoss(eps, epochs, bounds)
        return fit(copy.deepcopy(model), loader, epochs=epochs, loss=loss, **options)


def scaled_adamw(weights: Iterable[nn.Parameter], lr: float, weight_decay: float) -> Optimizer:
    """AdamW with a lower learning rate for neurons that have more than 16 inputs.

    Adam moves every weight by about ``lr``, and an interval's width grows with the sum of their
    sizes. So the noise of equal steps would widen the bounds of a wide layer most.
    """
    weights = list(weights)
    groups = [{"params": [w], "lr": lr * min(1, 4 / w[:1].numel() ** 0.5)} for w in weights]
    fused = all(w.is_cpu or w.is_cuda for w in weights)
    return torch.optim.AdamW(groups, weight_decay=weight_decay, fused=fused or None)


@dataclass
class IntervalLoss:
    """A ``loss`` for :func:`~advml.fitting.fit`, with the arguments of certified training."""

    eps: float
    epochs: int
    bounds: tuple[Any, Any] | None = (0, 1)
    graph: Graph | None = field(default=None, init=False, repr=False)
    """The model's graph at the last recording."""
    valid_for: object = field(default=None, init=False, repr=False)
    """The model, shape of input and epoch for which that graph can be used again, if any."""

    def __call__(self, model: nn.Module, x: Tensor, y: Tensor, epoch: float) -> Tensor:
        low, high = checks.bounds(self.bounds, x, x.dtype)
        checks.budget(self.eps, norms.linf, x, low, high)
        eps = self.eps * min(1, epoch / (RAMP * self.epochs))
        for module in model.modules():  # bounds cannot pass through dropout
            module.training = isinstance(module, _BatchNorm) and module.training
        graph = self._graph(model, x, int(epoch))
        y = as_classes(y, x.new_empty(len(x), graph.size(-1)), "y")
        box = Interval(torch.maximum(x - eps, low), torch.minimum(x + eps, high))
        return cross_entropy(worst_logits(graph, box, y), y)

    def _graph(self, model: nn.Module, x: Tensor, epoch: int) -> Graph:
        """Record the model, unless the last graph has been seen to follow its weights."""
        if any(module.training for module in model.modules()):  # it needs the batch's statistics
            return record(WrappedModel(model), x, training=True)
        job = model, x.shape[1:], epoch  # a callback may change the model between epochs
        if self.graph is None or self.valid_for != job:
            before, self.graph = self.graph, record(WrappedModel(model), x[[0, 0]], training=True)
            follows = before is not None and _shares_weights(before) and before.same_as(self.graph)
            self.valid_for = job if follows else None
        return self.graph


def _shares_weights(graph: Graph) -> bool:
    """Whether each tensor with a gradient is a weight or a view of one, not computed from one."""
    values = (value for node in graph.nodes for value in vars(node.layer).values())
    return all((t if t._base is None else t._base).is_leaf for t in values if isinstance(t, Tensor))


def worst_logits(graph: Graph, box: Interval, y: Tensor) -> Tensor:
    """An upper bound on each logit minus the logit of ``y``, over a box of inputs."""
    bounds, (last, (source, *_), _) = graph.intervals(box), graph.nodes[-1]
    if isinstance(last, Linear):  # subtracting rows of its weights first gives a tighter bound
        weight, z = last.weight, bounds[source]
        bias = 0 if last.bias is None else last.bias - last.bias[0, y, None]
    else:
        weight, z, bias = torch.eye(graph.size(-1)).to(box.lower), bounds[-1], 0
    rows = weight - weight[y, None]
    highest = rows.clamp(min=0) @ z.upper[..., None] + rows.clamp(max=0) @ z.lower[..., None]
    return highest[..., 0] + bias
