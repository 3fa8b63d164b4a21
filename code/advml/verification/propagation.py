"""Interval bound propagation (Gowal et al., 2018) and CROWN (Zhang et al., 2018)."""

import math
from collections.abc import Mapping
from functools import cached_property

import torch
from torch import Tensor

from advml.core.norms import l2, linf
from advml.verification.coefficients import Coefficients, Selection, stored
from advml.verification.graph import Graph
from advml.verification.layers import Interval, LinearRule, MaxPool, ReLU
from advml.verification.region import CentredBox, Region
from advml.verification.rounding import LARGEST, UNDERFLOW, UNIT

CHUNK = 2**20
"""How many coefficients are handled at once, so that they stay near the processor's cache."""

ALONE = 64
"""So many rows of one input are handled apart from other inputs, which saves copying its bounds."""


class Bounds:
    """Bounds on every layer of a graph, for a batch of regions.

    Intervals are passed forwards. With ``crown``, those before each ReLU or max pooling are then
    tightened by passing linear functions backwards. The tighter of the two is always kept.
    """

    def __init__(self, graph: Graph, region: Region, crown: bool) -> None:
        self.graph, self.region, self.crown = graph, region, crown
        self.intervals = [region.box]
        self.errors: list[Tensor | None] = [None]
        self.rules: dict[int, LinearRule] = {}
        self.widest = 1
        self.nonlinear = graph.numbers(ReLU, MaxPool)
        mixing = 0  # layers so far that combine values: the intervals after the first are exact
        for number, (layer, sources, _) in enumerate(graph.nodes[1:], 1):
            on_ball = region.norm is l2 and number == min(self.nonlinear, default=0)
            if on_ball or (crown and mixing > 1 and number in self.nonlinear):
                self._tighten(sources[0], self._undecided(number))
            inputs = [self.intervals[source] for source in sources]
            (lower, upper), error = layer.interval(*inputs), layer.rounding(*inputs)
            if error is not None:
                lower, upper, error = lower - error, upper + error, stored(error)
            self.intervals.append(Interval(stored(lower), stored(upper)))
            self.errors.append(error)
            mixing += max(getattr(layer, "fan_in", 0), len(sources)) > 1 or number in self.nonlinear

    def margins(self, y: Tensor) -> Tensor:
        """Lower bounds on the logit of ``y`` minus each logit. Infinite in the column of ``y``."""
        count, classes = len(y), self.graph.size(-1)
        bounds = torch.full((count, classes), math.inf, dtype=torch.float64)
        rows = max(1, 2 * CHUNK // max(map(self.graph.size, range(len(self.graph.nodes)))))
        last_nonlinear = max(self.nonlinear, default=0)
        for pairs in (torch.arange(classes) != y[:, None]).nonzero().split(rows):
            a = margin_functions(y[pairs[:, 0]], pairs[:, 1], classes, pairs[:, 0])
            bound = self.lower_bound(a, stop=last_nonlinear)[0]
            if self.crown and last_nonlinear:
                bound = bound.maximum(self.lower_bound(a)[0])
            bounds[*pairs.T] = bound.where(self.finite[pairs[:, 0]], -math.inf)
        return bounds.nan_to_num(-math.inf, math.inf, -math.inf) - self.graph.least_margin

    @cached_property
    def finite(self) -> Tensor:
        """For each input, whether its bounds are small enough for the analysis of rounding."""
        return torch.stack([linf.size(z.magnitude) for z in self.intervals]).amax(0) < LARGEST

    def rule(self, number: int) -> LinearRule:
        """The linear relaxation of a node."""
        if number not in self.rules:
            layer, sources, _ = self.graph.nodes[number]
            self.rules[number] = layer.relax(*(self.intervals[source] for source in sources))
        return self.rules[number]

    def lower_bound(
        self,
        a: Coefficients,
        start: int | None = None,
        stop: int = 0,
        rules: Mapping[int, LinearRule] | None = None,
    ) -> tuple[Tensor, Coefficients]:
        """Bound linear functions of the node ``start`` by passing them back to the node ``stop``.

        Returns:
            The bounds, and the coefficients of the last node that they reached.
        """
        pending = {len(self.graph.nodes) - 1 if start is None else start: a}
        bound = torch.full((len(a.values),), -UNDERFLOW, dtype=torch.float64)
        while pending:
            a = pending.pop(number := max(pending))
            self.widest = max(self.widest, a.values[0].numel())
            if number == 0:
                return bound + self.region.lowest(a, exact=start is None), a
            if number <= stop:
                bound = bound + CentredBox.around(self.intervals[number]).lowest(a)
                continue
            if (error := self.errors[number]) is not None:
                bound = bound - a.weigh(error)
            before, offset = ((rules or {}).get(number) or self.rule(number)).backward(a)
            bound = bound + offset
            for source in self.graph.nodes[number].sources:
                if source in pending:
                    both = pending[source] = pending[source] + before
                    size = both.weigh(self.intervals[source].magnitude)
                    bound = bound - 4 * UNIT * size  # the rounding of that sum
                else:
                    pending[source] = before
        return bound, a

    def _undecided(self, number: int) -> Tensor:
        """The inputs of a nonlinear node whose bounds affect a relaxation."""
        layer, (source,), _ = self.graph.nodes[number]
        z = self.intervals[source]
        if isinstance(layer, MaxPool):
            return torch.full_like(z.lower, source not in self.nonlinear, dtype=torch.bool)
        pooled = any(self.graph.nodes[i].sources == (number,) for i in self.graph.numbers(MaxPool))
        return z.upper > 0 if pooled or not self.crown else z.unstable

    def _tighten(self, number: int, wanted: Tensor) -> None:
        if not number:
            return
        lower, upper = (end.clone() for end in self.intervals[number])
        for sign, end in (-1, upper), (1, lower):
            # Where the upper bound proves a ReLU inactive, its lower bound is not needed.
            inactive = upper <= 0 if self._only_relu_reads(number) else torch.tensor(False)
            neurons, rows = (wanted & ~inactive).nonzero(), 16
            while len(neurons):
                first = int((neurons[:rows, 0] == neurons[0, 0]).sum())
                rows = first if first >= ALONE else rows
                some, neurons, self.widest = neurons[:rows], neurons[rows:], 1
                a = Selection.at(some, sign, self.graph.shape(number))
                found = self.lower_bound(a, number)[0]
                found = (found - 4 * UNIT * found.abs()).float()  # rounded downwards
                end[*some.T] = sign * found.maximum(sign * end[*some.T])
                rows = max(16, CHUNK // self.widest)
        self.intervals[number] = Interval(lower, upper)

    def _only_relu_reads(self, number: int) -> bool:
        readers = (node.layer for node in self.graph.nodes if number in node.sources)
        return all(isinstance(layer, ReLU) for layer in readers)


def margin_functions(y: Tensor, other: Tensor, classes: int, owner: Tensor | None) -> Coefficients:
    """The logit of ``y`` minus the logit of ``other``, in each row."""
    numbers = torch.arange(classes)
    return Coefficients(
        (numbers == y[:, None]).float() - (numbers == other[:, None]).float(), owner
    )
