"""The smallest change to a boosted ensemble, against the integer program as its paper states it."""

from functools import partial
from typing import Any

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, milp
from scipy.sparse import lil_array
from sklearn.ensemble import GradientBoostingClassifier

from advml.domains import classical
from benchmarks.domains import Race, efforts
from benchmarks.tables import split

GAP = 1e-6
"""How far a value is put beyond a threshold, so that rounding to float32 leaves it there."""


def plain_program(model: Any, x: np.ndarray, seconds: float) -> np.ndarray:
    """Kantchelian et al. (2016) under L2, with a variable for each predicate and each leaf."""
    trees = [each.tree_ for each in model.estimators_[:, 0]]
    splits = {pair for tree in trees for pair in zip(tree.feature, tree.threshold, strict=True)}
    predicates = {pair: k for k, pair in enumerate(sorted(p for p in splits if p[0] >= 0))}
    column, cut = np.array(list(predicates)).T
    column, values = column.astype(int), [0.0] * len(predicates)
    same = column[:-1] == column[1:]
    # A constraint is the variables that it adds, those that it subtracts, and its range.
    constraints: list[tuple] = [([k], [k + 1], -1, 0) for k in np.flatnonzero(same)]

    def leaves(tree: Any, node: int) -> list[int]:
        if tree.children_left[node] < 0:
            values.append(model.learning_rate * tree.value[node, 0, 0])
            return [len(values) - 1]
        left, right = (leaves(tree, c[node]) for c in (tree.children_left, tree.children_right))
        k = predicates[tree.feature[node], tree.threshold[node]]
        constraints.extend([(left, [k], -1, 0), ([*right, k], [], 0, 1)])
        return left + right

    for tree in trees:
        constraints.append((leaves(tree, 0), [], 1, 1))
    matrix = lil_array((len(constraints), len(values)))
    for i, (added, subtracted, *_) in enumerate(constraints):
        matrix[i, added], matrix[i, subtracted] = 1, -1
    structure = LinearConstraint(matrix.tocsr(), *np.array([c[2:] for c in constraints]).T)
    total = sum(each.predict(x[:1])[0] for each in model.estimators_[:, 0])
    base = model.decision_function(x[:1])[0] - model.learning_rate * total

    found = x.copy()
    for row, label in zip(found, model.predict(x), strict=True):
        # Crossing a threshold costs what it adds to the squared distance of the one before it.
        change = cut - row[column]
        above, below = change.clip(min=0) ** 2, change.clip(max=0) ** 2
        above[1:] -= above[:-1] * same
        below[:-1] -= below[1:] * same
        ends = (-np.inf, -base - 1e-5) if label else (-base + 1e-5, np.inf)
        answer = milp(
            np.r_[below - above, np.zeros(len(values) - len(cut))],
            integrality=np.arange(len(values)) < len(cut),
            bounds=Bounds(0, 1),
            constraints=[structure, LinearConstraint(values, *ends)],
            options={"time_limit": seconds, "mip_rel_gap": 1e-7},
        )
        if answer.x is not None:
            holds = answer.x[: len(cut)] > 0.5
            np.minimum.at(row, column[holds], cut[holds] - GAP)
            np.maximum.at(row, column[~holds], cut[~holds] + GAP)
    return found


def race(rows: int = 10) -> Race:
    """Quality is one over the mean L2 distance, to three decimal places. A failure makes it 0."""
    train, labels, rest = split("large")
    model, x = GradientBoostingClassifier(random_state=0).fit(train, labels), rest[:rows]

    def ours(seconds: float) -> np.ndarray:
        return classical.exact(model, x, seconds=seconds).adversarial.numpy()

    def nearness(found: np.ndarray) -> float:
        fooled = model.predict(found) != model.predict(x)
        return round(1 / np.where(fooled, np.linalg.norm(found - x, axis=1), np.inf).mean(), 3)

    unit = "seconds a row at most"
    theirs = efforts(unit, partial(plain_program, model, x), 10)
    return Race("a plain integer program", theirs, efforts(unit, ours, 10), nearness)
