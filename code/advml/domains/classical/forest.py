"""Any ensemble of trees as a list of leaves, each a region of the table's own columns."""

from dataclasses import dataclass

import numpy as np

from advml.domains.classical.costs import Cost
from advml.domains.classical.features import Features
from advml.domains.classical.fitted import Fitted, quiet
from advml.domains.classical.libraries import Tree, Trees, UnreadableError, read_trees
from advml.domains.classical.table import Table

MOST_LEAVES = 1_000_000

CHECKS = 256  # a multiple of 64, for Forest.sums
"""The random rows on which the reading must agree with the model itself."""


@dataclass
class Forest:
    """The splits cut each column into cells, which are numbered through all the columns.

    A cell is an interval, a category or the missing value, and a row is in one cell of each column.
    A leaf sets a condition on a few columns: the row must be in one of some runs of cells. The
    scores are ``base`` plus the values of the leaves that the row is in.
    """

    base: np.ndarray
    ties_go_first: bool
    """Whether scores can really tie, as votes do. The earlier class then wins."""
    tree: np.ndarray
    value: np.ndarray
    """For each leaf, its tree and what it adds to each class."""
    leaf: np.ndarray
    first: np.ndarray
    last: np.ndarray
    """For each run, its leaf and its first and last cell."""
    column: np.ndarray
    bottom: np.ndarray
    top: np.ndarray
    allowed: np.ndarray
    """For each cell: its column, its least and greatest value, and whether a row may move there."""

    def locate(self, rows: np.ndarray) -> np.ndarray:
        """The cell of each value. The missing value is last in its column, as NaN sorts."""
        starts = np.searchsorted(self.column, np.arange(rows.shape[1] + 1))
        tops = np.split(self.top, starts[1:-1])
        return (
            np.stack([np.searchsorted(*pair) for pair in zip(tops, rows.T, strict=True)], 1)
            + starts[:-1]
        )

    def moves(
        self, table: Table, rows: np.ndarray, origins: np.ndarray, cost: Cost
    ) -> tuple[np.ndarray, np.ndarray]:
        """For some of the table's rows: each cell's nearest value, and the cost of moving there."""
        x, low, high = (part[rows][:, self.column] for part in (table.x, table.low, table.high))
        bottom, top = np.maximum(self.bottom, low), np.minimum(self.top, high)
        entry = x.clip(bottom, top)
        costs = np.where(
            (bottom <= top) & self.allowed, cost.of(table.change(x, entry, self.column)), np.inf
        )
        np.put_along_axis(entry, origins, table.x[rows], 1)
        np.put_along_axis(costs, origins, 0, 1)
        return entry, costs

    def sums(self, rows: np.ndarray) -> np.ndarray:
        """The sum of the values of each row's leaves. Sets of rows are held as bits."""
        inside = np.zeros((len(self.column) + 1, len(rows)), bool)
        inside[self.locate(rows) + 1, np.arange(len(rows))[:, None]] = True
        parity = np.bitwise_xor.accumulate(np.packbits(inside, axis=1).view(np.uint64))
        condition = self.leaf * rows.shape[1] + self.column[self.first]
        starts = np.flatnonzero(np.diff(condition, prepend=-1))
        met = np.bitwise_or.reduceat(parity[self.last + 1] ^ parity[self.first], starts)
        owners, firsts = np.unique(self.leaf[starts], return_index=True)
        members = ~np.zeros((len(self.tree), parity.shape[1]), np.uint64)
        members[owners] = np.bitwise_and.reduceat(met, firsts)
        leaf, row = np.unpackbits(members.view(np.uint8), axis=1).view(bool).nonzero()
        return np.stack([np.bincount(row, value, len(rows)) for value in self.value[leaf].T], 1)

    def midway_between_whole_numbers(self) -> np.ndarray:
        """The columns that are cut, and only where a tree would cut whole numbers."""
        cut = np.r_[self.column[1:] == self.column[:-1], False]
        doubled, width = 2 * self.top[cut], self.column[-1] + 1
        others = np.bincount(self.column[cut], abs(doubled - doubled.round()) > 1e-3, width)
        return np.isin(np.arange(width), self.column[cut]) & (others == 0)


def ranges(starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The numbers from each start to just before that start plus its size, in one array."""
    offsets = (starts - sizes.cumsum() + sizes).repeat(sizes)
    return offsets + np.arange(len(offsets))


def read(fitted: Fitted, table: Table) -> Forest:
    """Read an ensemble over the values that the table's rows may take, and check the reading."""
    trees = read_trees(fitted.final, len(fitted.classes))
    nodes = _joined(trees.trees)
    splits = np.flatnonzero(nodes.left > 0)
    if (total := len(nodes.left) - len(splits)) > MOST_LEAVES:
        raise UnreadableError(f"It has {total:,} leaves; the limit is {MOST_LEAVES:,}.")
    features = Features(fitted, trees, table, nodes.feature[splits])
    by_category = nodes.feature[list(nodes.members)]
    if not (table.coded[features.source] | features.constant)[by_category].all():
        raise UnreadableError("It splits a numeric column as categories.")
    cells = _cells(features, *features.cuts(nodes.feature[splits], nodes.threshold[splits]))
    bottoms = [bottom for bottom, _ in cells]
    seen = features(features.cycled(bottoms))
    if features.sparse_is_missing:
        seen[seen == 0] = np.nan
    sizes = list(map(len, bottoms))
    sides = _sides(nodes, splits, seen, features.source, sizes)
    roots = np.cumsum([0, *(len(tree.left) for tree in trees.trees)])[:-1]
    node, leaf, first, last = _leaves(nodes, roots, features.source[nodes.feature.clip(0)], sides)

    column, (bottom, top) = np.repeat(np.arange(table.width), sizes), np.concatenate(cells, axis=1)
    allowed = ~table.coded[column]
    for j, choices in table.choices.items():
        allowed[column == j] = np.isin(bottoms[j], choices)
    tree = np.searchsorted(roots, node, "right") - 1
    leaves = tree, nodes.scores[node], leaf, first, last
    forest = Forest(np.zeros(0), trees.votes, *leaves, column, bottom, top, allowed)
    forest.base = _checked_base(forest, trees, fitted, table, cells)
    return forest


def _joined(trees: list[Tree]) -> Tree:
    """All the trees' nodes in one list."""
    starts = np.cumsum([0, *(len(tree.left) for tree in trees)])
    pairs = list(zip(trees, starts.tolist(), strict=False))
    left = np.concatenate([np.where(t.left > 0, t.left + start, 0) for t, start in pairs])
    right = np.concatenate([t.right + start for t, start in pairs])
    names = "feature", "threshold", "missing_left", "scores"
    feature, cut, missing, scores = (np.concatenate([getattr(t, n) for t in trees]) for n in names)
    members = {node + start: codes for t, start in pairs for node, codes in t.members.items()}
    return Tree(left, right, feature, cut.astype(float), missing.astype(bool), scores, members)


def _cells(
    features: Features, column: np.ndarray, below: np.ndarray, above: np.ndarray
) -> list[np.ndarray]:
    """For each column, the least and the greatest value of each cell."""
    cells, table = [], features.table
    for j, grid in enumerate(features.grids):
        if table.coded[j] or np.isnan(grid[0]):
            cells.append(np.stack([grid, grid]))
            continue
        tops, index = np.unique(below[column == j], return_index=True)
        missing = [np.nan] * bool(np.isnan(table.x[:, j]).any())
        bottoms = np.concatenate([grid[:1], above[column == j][index], missing])
        cells.append(np.stack([bottoms, np.concatenate([tops, grid[-1:], missing])]))
    return cells


def _sides(
    nodes: Tree, splits: np.ndarray, seen: np.ndarray, source: np.ndarray, sizes: list[int]
) -> np.ndarray:
    """The runs of cells that the splits send to each child: their child, first and last cell."""
    runs, starts = [np.zeros((3, 0), int)], np.cumsum([0, *sizes])
    for f in np.unique(features := nodes.feature[splits]):
        values, own = seen[: sizes[source[f]], f].copy(), splits[features == f]
        for part in np.array_split(own, 1 + len(own) * len(values) // 2**22):
            left = values <= nodes.threshold[part, None]
            for i, node in enumerate(part.tolist() if nodes.members else ()):
                if node in nodes.members:
                    left[i] = np.isin(values, nodes.members[node])
            left[:, np.isnan(values)] = nodes.missing_left[part, None]
            opens = np.ones_like(left)
            opens[:, 1:] = left[:, 1:] != left[:, :-1]
            row, first = np.divmod(np.flatnonzero(opens), len(values))
            child = np.where(left[row, first], nodes.left[part[row]], nodes.right[part[row]])
            last, start = (np.roll(first, -1) - 1) % len(values), starts[source[f]]
            runs.append(np.stack([child, start + first, start + last]))
    joined = np.concatenate(runs, axis=1)
    return joined[:, np.argsort(joined[0], kind="stable")]


def _leaves(
    nodes: Tree, roots: np.ndarray, column: np.ndarray, sides: np.ndarray
) -> tuple[np.ndarray, ...]:
    """Each leaf that a row can reach, and the leaf, first cell and last cell of each run.

    All the trees are descended together, a level at a time. ``runs`` has the node, column, first
    cell and last cell of each run of that level's nodes. ``column`` is the one that a node splits.
    """
    sizes = np.bincount(sides[0], minlength=len(column))
    starts, inner, reached = sizes.cumsum() - sizes, nodes.left > 0, np.zeros(len(column), bool)
    level, runs, finished = roots, np.zeros((4, 0), np.int32), []
    while len(level):
        reached[level] = True
        finished.append(runs.compress(~inner[runs[0]], 1))
        runs = runs.compress(inner[runs[0]], 1)
        # Before the first split of a column, a node allows all of it.
        new = np.setdiff1d(level[inner[level]], runs[0, runs[1] == column[runs[0]]])
        whole = np.broadcast_arrays(new, column[new], 0, np.iinfo(np.int32).max)
        runs = np.concatenate([runs, whole], axis=1, dtype=np.int32)
        cut, children = runs[1] == column[runs[0]], (nodes.left[runs[0]], nodes.right[runs[0]])
        runs, cut = np.tile(runs, 2), np.tile(cut, 2)
        runs[0] = np.concatenate(children)
        # A run of the split column is intersected with each run that goes to the child.
        side = ranges(starts[runs[0, cut]], sizes[runs[0, cut]])
        copies = np.where(cut, sizes[runs[0]], 1)
        runs, cut = runs.repeat(copies, 1), np.flatnonzero(cut.repeat(copies))
        runs[2, cut] = np.maximum(runs[2, cut], sides[1, side])
        runs[3, cut] = np.minimum(runs[3, cut], sides[2, side])
        level = np.unique(runs[0, cut[runs[2, cut] <= runs[3, cut]]])
        runs = runs.compress((runs[2] <= runs[3]) & np.isin(runs[0], level, kind="table"), 1)
    node, _, first, last = np.concatenate(finished, axis=1).astype(int)
    leaves = _depth_first(nodes, roots)
    leaves, number = leaves[reached[leaves]], np.zeros(len(column), int)
    number[leaves] = np.arange(len(leaves))
    order = np.argsort(number[node], kind="stable")
    return leaves, number[node[order]], first[order], last[order]


def _depth_first(nodes: Tree, level: np.ndarray) -> np.ndarray:
    """The leaves below each of these nodes in turn, from right to left."""
    while (inner := nodes.left[level] > 0).any():
        pairs = np.stack([np.where(inner, nodes.right[level], level), nodes.left[level]], 1)
        level = pairs[np.stack([np.ones_like(inner), inner], 1)]
    return level


def _checked_base(
    forest: Forest, trees: Trees, fitted: Fitted, table: Table, cells: list[np.ndarray]
) -> np.ndarray:
    """The constant in the scores, after comparing the leaves' sums with the model's own."""
    random = np.random.default_rng(0)
    rows = np.stack([ends.ravel()[random.integers(ends.size, size=CHECKS)] for ends in cells], 1)
    rows[: CHECKS // 2] = table.x[random.integers(len(table.x), size=CHECKS // 2)]
    ours, base, given = forest.sums(rows), trees.base, table.decode(rows)
    tolerance = 1e-5 * (1 + abs(ours).max())
    if trees.scores is not None:
        with quiet():
            theirs = np.asarray(trees.scores(fitted.transform(given)), float)
        rest = (np.stack([0 * theirs, theirs], 1) if theirs.ndim == 1 else theirs) - ours
        base = np.zeros(ours.shape[1]) if trees.votes else np.median(rest, axis=0)
        if not abs(rest - base).max() <= tolerance:
            raise UnreadableError("Its scores are not the sums of its leaves.")
    scores = ours + base
    if (scores[np.arange(CHECKS), fitted.predict(given)] < scores.max(1) - tolerance).any():
        raise UnreadableError("Its predictions do not follow the sums of its leaves.")
    return base
