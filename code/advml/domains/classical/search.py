"""Greedy search of a tree ensemble, with random restarts."""

import math
from dataclasses import dataclass

import numpy as np

from advml.domains.classical.leaf_graph import LeafGraph

CLASSES = 3
"""How many of the wrong classes get restarts, after one greedy search for each of them."""

JITTER, KEPT, TOLERATED = 0.7, 0.6, 1.2
"""A restart's noise on the log of each column's gain, the fraction of the changes that it keeps,
and how much more than the best a success may cost and still be the next one's start."""


@dataclass
class Best:
    """The cheapest success so far."""

    total: float = math.inf
    x: np.ndarray | None = None

    def offer(self, graph: LeafGraph, point: np.ndarray | None) -> bool:
        """Keep a successful point if it is cheaper, and say whether it was."""
        if point is None or graph.total(point) >= self.total:
            return False
        self.total, self.x = graph.total(point), graph.entry[point]
        return True


def search(graphs: list[LeafGraph], restarts: int, random: np.random.Generator) -> Best:
    """The cheapest success that can be found in any of the graphs."""
    results = [Best() for _ in graphs]
    for graph, result in zip(graphs, results, strict=True):
        graph = graph.within(2 * min(other.total for other in results))
        result.offer(graph, greedy(graph, graph.origin, 0, random))
    order = np.argsort([result.total for result in results], kind="stable")
    best = results[order[0]]
    for k in order[:CLASSES] if best.x is not None else order:
        improve(graphs[k], best, results[k].x, restarts if k == order[0] else restarts // 2, random)
    return best


def greedy(
    graph: LeafGraph, point: np.ndarray, jitter: float, random: np.random.Generator
) -> np.ndarray | None:
    """Make the move with the most gain per cost until the prediction changes, then undo extras."""
    point, jumps = point.copy(), 0
    bias = graph.in_cells(np.exp(jitter * random.normal(size=len(point))))
    for _ in range(50 + 10 * len(point)):
        shortfall = graph.single_moves(point).clip(0).sum(1)
        spent = graph.in_cells(graph.cost[point])
        extra = graph.cost - spent
        if (now := shortfall[point[0]]) > 0:
            ratio = (now - shortfall - 1e-10) / extra.clip(1e-30) * bias
        else:
            ratio = -extra * (shortfall == 0) * graph.norm.priority(spent)
        if ratio[cell := ratio.argmax()] > 0:
            point[graph.column[cell]] = cell
        elif now == 0:
            return point
        elif (jumps := jumps + 1) > 4:  # no one column helps, so several must change together
            return None
        else:
            point = enter_random_leaf(graph, point, random)
    return None


def enter_random_leaf(
    graph: LeafGraph, point: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    """Enter a leaf that lowers the margin in its own tree, favouring a high gain per cost."""
    inside, margin = graph.violations(point)[1] == 0, graph.value.sum(1)
    gain = np.bincount(graph.tree, margin * inside)[graph.tree] - margin
    noise = random.exponential(size=len(gain))
    ratio = gain / graph.entry_costs(point).clip(1e-30) / noise
    return graph.enter(point, int(ratio.argmax())) if ratio.max() > 0 else point


def improve(
    whole: LeafGraph, best: Best, x: np.ndarray | None, restarts: int, random: np.random.Generator
) -> None:
    """Repeatedly undo some of the changes that led to ``x``, and search again with noise."""
    graph, total = whole.within(best.total), math.inf
    for turn in range(restarts):
        point = graph.origin.copy()
        if x is not None and turn % 4:
            kept = (graph.entry == x[graph.column]) & (random.random(len(x)) < KEPT)[graph.column]
            point[graph.column[kept]] = kept.nonzero()[0]
        found = greedy(
            graph, enter_random_leaf(graph, point, random) if turn % 2 else point, JITTER, random
        )
        if found is not None and graph.total(found) < max(TOLERATED * best.total, 0.999 * total):
            x, total = graph.entry[found], graph.total(found)
        if best.offer(graph, found):
            graph = graph.within(best.total)
