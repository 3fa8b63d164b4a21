"""A model as a list of the layers that have bound rules."""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch import Tensor

from advml.verification.coefficients import Shape, stored
from advml.verification.layers import (
    Convolution,
    Gather,
    Interval,
    Layer,
    Linear,
    MaxPool,
    ReLU,
    Reshape,
    Scale,
    Sum,
)


class NotVerifiableError(ValueError):
    """The model has a layer with no bound rule, is not deterministic, or is too large."""


class Node(NamedTuple):
    """A layer, the numbers of the nodes that it reads, and the shape of one output."""

    layer: Layer
    sources: tuple[int, ...]
    shape: Shape


@dataclass
class Graph:
    """Node 0 is the input, and the last node gives the logits."""

    nodes: list[Node]
    least_margin: float = field(default=0, kw_only=True)
    """The margin that a proof must exceed. A final softmax can round a tiny one to a tie."""

    @classmethod
    def starting_from(cls, shape: Shape) -> "Graph":
        """A graph that has only its input."""
        return cls([Node(Reshape(shape, shape), (), shape)])

    def add(self, layer: Layer, *sources: int, shape: Shape | None = None) -> int:
        """Append a layer, by default with the shape of its first source, and return its number."""
        self.nodes.append(Node(layer, sources, self.shape(sources[0]) if shape is None else shape))
        return len(self.nodes) - 1

    def reshape(self, source: int, shape: Shape) -> int:
        """The number of a node that holds the values of ``source`` in this shape."""
        before = self.shape(source)
        return source if shape == before else self.add(Reshape(before, shape), source, shape=shape)

    def shape(self, number: int) -> Shape:
        """The shape of a node's values, for one input."""
        return self.nodes[number].shape

    def size(self, number: int) -> int:
        """How many values a node has, for one input."""
        return math.prod(self.shape(number))

    def numbers(self, *kinds: type) -> list[int]:
        """The numbers of the nodes of these kinds."""
        return [i for i, node in enumerate(self.nodes) if isinstance(node.layer, kinds)]

    def intervals(self, inputs: Interval) -> list[Interval]:
        """Interval bounds on every node, with no allowance for rounding."""
        bounds = [inputs]
        for layer, sources, _ in self.nodes[1:]:
            bounds.append(layer.interval(*(bounds[source] for source in sources)))
        return bounds

    def logits(self, x: Tensor) -> Tensor:
        """The last node's values at these inputs."""
        values = [stored(x)]
        for layer, sources, _ in self.nodes[1:]:
            z = [values[source] for source in sources]
            if isinstance(layer, Linear | Convolution | Scale):  # intervals would multiply twice
                values.append(layer.multiply(z[0]) + (0 if layer.bias is None else layer.bias))
            else:
                values.append(layer.interval(*map(Interval, z, z)).lower)
        return values[-1]

    def same_as(self, other: "Graph") -> bool:
        """Whether both have the same layers, with the same weights."""
        return len(self.nodes) == len(other.nodes) and all(
            type(one.layer) is type(two.layer)
            and one[1:] == two[1:]
            and all(map(_equal, vars(one.layer).values(), vars(two.layer).values()))
            for one, two in zip(self.nodes, other.nodes, strict=True)
        )

    def row_cost(self, start: int = -1) -> float:
        """Roughly the multiplications that CROWN needs for one bound on a neuron of this node."""
        cost, side = 0.0, 1.0  # the side of the receptive field
        for layer, _, shape in reversed(self.nodes[1:][: start if start > 0 else None]):
            if isinstance(layer, Linear | Gather | Reshape):
                side = math.inf
            covered = min(1, side**2 / math.prod(shape[1:]))
            cost += covered * math.prod(shape) * (getattr(layer, "fan_in", 1) + _ELEMENTWISE)
            if isinstance(layer, Convolution | MaxPool):
                side = (side - 1) * layer.stride[0] + layer.kernel[0]
        return cost

    def crown_cost(self) -> float:
        """Roughly the multiplications that CROWN needs for one input, at worst."""
        sources = {self.nodes[number].sources[0] for number in self.numbers(ReLU, MaxPool)}
        return sum(2 * self.size(source) * self.row_cost(source) for source in sources - {0})

    def without_pooling(self) -> "Graph":
        """The same function, with ``max(a, b)`` written as ``a + relu(b - a)``."""
        graph, moved = Graph(self.nodes[:1], least_margin=self.least_margin), [0]
        for layer, sources, shape in self.nodes[1:]:
            inputs = [moved[source] for source in sources]
            if isinstance(layer, MaxPool):
                moved.append(graph._maximum(layer, inputs[0], shape))
            else:
                moved.append(graph.add(layer, *inputs, shape=shape))
        return graph

    def _maximum(self, layer: MaxPool, source: int, shape: Shape) -> int:
        numbered = torch.arange(1.0, self.size(source) + 1).view(1, *layer.shape)
        windows = layer.windows(numbered, 0)[0]
        windows = windows.where(windows > 0, windows.amax(-1, keepdim=True)).long()  # no padding
        best, *others = (
            self.add(Gather(layer.shape, index), source, shape=shape)
            for index in windows.unbind(-1)
        )
        for other in others:
            negated = self.add(Scale(torch.full((1, 1, 1, 1), -1.0)), best)
            best = self.add(Sum(), best, self.add(ReLU(), self.add(Sum(), other, negated)))
        return best


_ELEMENTWISE = 50
"""The multiplications in a matrix product that take as long as a layer's work on one value."""


def _equal(one: Any, other: Any) -> bool:
    if isinstance(one, Tensor) and isinstance(other, Tensor):
        return torch.equal(one.nan_to_num(), other.nan_to_num())
    return type(one) is type(other) and bool(one == other)
