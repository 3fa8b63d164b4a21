"""A tree ensemble as seen from one row: what each move costs, and how it changes the margins."""

import math
from bisect import bisect_left
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from advml.domains.classical.costs import Cost
from advml.domains.classical.forest import Forest, ranges
from advml.domains.classical.table import Table

SLACK = 1.5
"""A greedy search overshoots before it undoes changes, so it needs some costlier leaves too."""

ROUNDING = 1e-5
"""A library may add the leaves in float32, so a margin this small may have either sign."""

MANY_RUNS = 20_000
"""With fewer runs, it is quicker to test them all than to select those that a move affects."""


@dataclass
class LeafGraph:
    """The cells that one row can reach, and the leaves that lie in them.

    A *point* is a cell for each column. The attack succeeds at a point where every *margin* of
    another class over the wanted one is negative.
    """

    norm: Cost
    origin: np.ndarray
    """The point of the original."""
    column: np.ndarray
    entry: np.ndarray
    cost: np.ndarray
    """For each cell: its column, its value nearest to the row, and the cost of that change."""
    base: np.ndarray
    tree: np.ndarray
    value: np.ndarray
    leaf: np.ndarray
    first: np.ndarray
    last: np.ndarray
    """As in :class:`Forest`. After :meth:`towards`, ``base`` and ``value`` are margins."""
    tie_break: Any = 0
    """A tiny term in each margin: positive where a tie is a failure, and negative elsewhere."""

    @classmethod
    def around(
        cls, forest: Forest, table: Table, row: int, origin: np.ndarray, norm: Cost, limit: float
    ) -> Self:
        """The graph of one of the table's rows, which lies at the point ``origin``."""
        (entry,), (cost,) = forest.moves(table, np.array([row]), origin[None], norm)
        parts = forest.base, forest.tree, forest.value, forest.leaf, forest.first, forest.last
        graph = cls(norm, origin, forest.column, entry, cost, *parts)
        if limit < math.inf:
            # A run is priced at its nearest cell, so cells that are out of reach must go first:
            # a category that is not allowed may lie between the row and one that is.
            graph = graph.within(limit, slack=math.inf)
        return graph.within(limit)

    def __post_init__(self) -> None:
        self.run_column = self.column[self.first]
        self.opens = np.ones(len(self.leaf), bool)
        """Whether each run is the first of its condition."""
        self.opens[1:] = (self.leaf[1:] != self.leaf[:-1]) | (
            self.run_column[1:] != self.run_column[:-1]
        )
        self.starts = None if self.opens.all() else np.flatnonzero(self.opens)
        self.condition = None if self.starts is None else self.opens.cumsum() - 1
        self.latest: tuple[np.ndarray, np.ndarray] | None = None
        """In a large graph, the last point of the search and each leaf's violations there."""

    def over_condition(
        self, combine: np.ufunc, values: np.ndarray, runs: np.ndarray | None = None
    ) -> np.ndarray:
        """For each run, or each of ``runs``, the values of the runs of its condition, combined."""
        if self.starts is None:
            return values
        if runs is None:
            return combine.reduceat(values, self.starts)[self.condition]
        return combine.reduceat(values, self.opens[runs].nonzero()[0])[
            self.opens[runs].cumsum() - 1
        ]

    def total(self, point: np.ndarray) -> float:
        """The total cost of moving to a point."""
        return float(self.norm.total(self.cost[point]))

    def within(self, limit: float, slack: float = SLACK) -> Self:
        """The part of the graph that a success cheaper than ``limit`` could use.

        A leaf is dropped if entering it costs ``slack`` times that. At a point as costly, the
        margins may therefore be wrong.
        """
        near = self.cost < limit
        before = np.concatenate([[0], near.cumsum()])  # the new number of each cell
        first, last = before[self.first], before[self.last + 1] - 1
        size = self.over_condition(np.add, last - first + 1)
        kept = np.bincount(self.leaf[size == 0], minlength=len(self.tree)) == 0
        if slack * limit < math.inf:
            kept &= self.leaf_costs < slack * limit
        # A condition that allows all that is left of its column can be dropped.
        room = np.bincount(self.column, near)[self.run_column]
        needed = np.flatnonzero(kept[self.leaf] & (size < room) & (first <= last))
        cells = before[self.origin], self.column[near], self.entry[near], self.cost[near]
        leaves = self.base, self.tree[kept], self.value[kept]
        runs = (kept.cumsum() - 1)[self.leaf[needed]], first[needed], last[needed]
        return type(self)(self.norm, *cells, *leaves, *runs, self.tie_break)

    def towards(self, wanted: int, others: list[int], ties_go_first: bool) -> Self:
        """The graph in which ``wanted`` has to beat each of ``others``."""
        tie_break = np.where(ties_go_first & (wanted < np.array(others)), -1e-9, 1e-9)
        base = self.base[others] - self.base[wanted] + tie_break
        value = self.value[:, others] - self.value[:, [wanted]]
        return replace(self, base=base, value=value, tie_break=tie_break)

    def outside(self, cells: np.ndarray, runs: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Whether each cell lies outside its run."""
        return (cells < self.first[runs]) | (cells > self.last[runs])

    def violations(self, point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Whether a point breaks the condition of each run, and how many of each leaf's."""
        broken = self.over_condition(np.logical_and, self.outside(point[self.run_column]))
        return broken, np.bincount(self.leaf[broken & self.opens], minlength=len(self.tree))

    def deciding_runs(self, point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The runs whose leaves' other conditions all hold, and each leaf's violations.

        A search moves one column at a time, so a large graph tests only the moved columns' runs.
        """
        if self.latest is None:
            broken, count = self.violations(point)
            self.latest = (point.copy(), count) if len(self.leaf) >= MANY_RUNS else None
            return (count[self.leaf] == broken).nonzero()[0], count
        before, count = self.latest
        for j in (point != before).nonzero()[0]:
            runs = self.runs_by_column[j]
            change = self.outside(point[j], runs).astype(int) - self.outside(before[j], runs)
            np.add.at(count, self.leaf[runs], change)
        before[:], near = point, (count <= 1).nonzero()[0]
        runs = ranges(self.leaf_starts[near], self.leaf_starts[near + 1] - self.leaf_starts[near])
        outside = self.outside(point[self.run_column[runs]], runs)
        broken = self.over_condition(np.logical_and, outside, runs)
        return runs[count[self.leaf[runs]] == broken], count

    @cached_property
    def runs_by_column(self) -> list[np.ndarray]:
        """The runs of each column."""
        ends = np.bincount(self.run_column, minlength=len(self.origin)).cumsum()
        narrow = self.run_column.astype(np.min_scalar_type(len(ends)))  # quicker to sort
        return np.split(np.argsort(narrow, kind="stable"), ends[:-1])

    @cached_property
    def leaf_starts(self) -> np.ndarray:
        """The first run of each leaf, and then the number of runs."""
        return np.r_[0, np.bincount(self.leaf, minlength=len(self.tree)).cumsum()]

    def margins(self, point: np.ndarray) -> np.ndarray:
        """The margins at a point."""
        return self.base + self.value[self.violations(point)[1] == 0].sum(0)

    def single_moves(self, point: np.ndarray) -> np.ndarray:
        """For every cell, the margins after moving its column there and leaving the rest.

        This is the symbolic prediction of Kantchelian et al. (2016). A condition matters only if
        its leaf's others hold, and then it adds the leaf's value over its runs of cells.
        """
        live, count = self.deciding_runs(point)
        starts, ends, size = self.first[live], self.last[live] + 1, len(self.cost) + 1
        steps = [
            np.bincount(starts, value, size) - np.bincount(ends, value, size)
            for value in self.value[self.leaf[live]].T
        ]
        change = np.array(steps).cumsum(1)[:, :-1].T
        return self.base + self.value[count == 0].sum(0) + change - self.in_cells(change[point])

    def in_cells(self, values: np.ndarray) -> np.ndarray:
        """Each column's value, repeated for each of its cells."""
        return values.repeat(self.widths, 0)

    @cached_property
    def widths(self) -> np.ndarray:
        """How many cells each column has."""
        return np.bincount(self.column)

    def run_costs(self, point: np.ndarray) -> np.ndarray:
        """What meeting each condition would add to its column's cost, at its first run."""
        cell = point[self.run_column]
        extra = self.cost[cell.clip(self.first, self.last)] - self.cost[cell]
        return self.over_condition(np.minimum, extra) * self.opens

    def entry_costs(self, point: np.ndarray) -> np.ndarray:
        """For each leaf, what entering it from a point would add to the sum of the costs."""
        return np.bincount(self.leaf, self.run_costs(point), len(self.tree))

    def enter(self, point: np.ndarray, leaf: int) -> np.ndarray:
        """The point in a leaf that is nearest to this one."""
        own = slice(*np.searchsorted(self.leaf, [leaf, leaf + 1]))
        columns, point = self.run_column[own], point.copy()
        cells = point[columns].clip(self.first[own], self.last[own])
        order = np.argsort(-self.cost[cells])  # of a column's runs, the cheapest is written last
        point[columns[order]] = cells[order]
        return point

    @cached_property
    def leaf_costs(self) -> np.ndarray:
        """The total cost of entering each leaf from the original."""
        return self.norm.by_leaf(self.leaf, self.run_costs(self.origin), len(self.tree))

    def lower_bound(self) -> float:
        """A total cost below which no point succeeds, even if each tree could choose its own."""
        costs, starts = self.leaf_costs, np.flatnonzero(np.diff(self.tree, prepend=-1))
        noise = 0 if (self.value % 1 == 0).all() else ROUNDING

        def possible(budget: float) -> bool:
            values = np.where((costs <= budget)[:, None], self.value, math.inf)
            return bool((self.base + np.minimum.reduceat(values, starts).sum(0) < noise).all())

        budgets = np.unique(costs)
        return float(np.r_[budgets, math.inf][bisect_left(budgets, True, key=possible)])
