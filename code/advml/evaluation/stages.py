"""The order of the attacks, and how many attempts each one makes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from torch import Tensor

from advml.core.norms import Norm, l0, l1
from advml.core.problem import Iterate, Problem
from advml.evaluation import searches


@dataclass(frozen=True)
class Stage:
    """One attack of the cascade. An attempt is one run of it on one input."""

    name: str
    search: Callable[[Problem, Tensor, int], Iterator[Iterate]]
    steps: int
    attempts: float
    """How many attempts it makes for each input that is left, the smallest margins first. It
    makes more for as long as they succeed."""
    classes: int = 0
    """How many wrong classes of one input it may aim at, one in each attempt. With none, it is
    untargeted."""
    restarts: int = 0
    """How often it may run again, if the last run fooled several inputs."""
    follows: bool = False
    """Whether it runs only if the stage before it fooled an input, or often beat the best point."""
    near_misses: int = 0
    """If above zero, it attacks only inputs that were nearly fooled, each this many times."""


def _resumed(problem: Problem, start: Tensor, queries: int) -> Iterator[Iterate]:
    return searches.query(problem, start, queries, resume=True)


WITH_GRADIENTS = (
    Stage("PGD", searches.pgd, steps=10, attempts=1),
    Stage("smoothed PGD", searches.smoothed_pgd, steps=20, attempts=1),
    Stage("targeted PGD", searches.pgd, steps=5, attempts=4, classes=9),
    Stage("smoothed PGD", searches.smoothed_pgd, steps=30, attempts=0.6, classes=9, restarts=3),
    Stage("smoothed PGD", searches.smoothed_pgd, steps=100, attempts=0.15, classes=4, restarts=3),
    Stage("APGD", searches.apgd, steps=100, attempts=0.1, classes=3, restarts=3),
    Stage("refinement", searches.refine, steps=30, attempts=0.05),
    Stage("refinement", searches.smoothed_refine, steps=100, attempts=0.15, near_misses=4),
)

MASKING_CHECK = (
    Stage("Square", searches.query, steps=300, attempts=0.05),
    Stage("Square", searches.query, steps=1500, attempts=0.1, restarts=1, follows=True),
    Stage("Square", searches.query, steps=5000, attempts=0.1, restarts=1, follows=True),
    Stage("Square", _resumed, steps=2000, attempts=0.05, follows=True),
)
"""A short search without gradients, and longer ones if it does better than the gradients did."""

WITHOUT_GRADIENTS = (
    Stage("Square", searches.query, steps=1000, attempts=1),
    Stage("Square", searches.query, steps=5000, attempts=0.25, restarts=3),
)
"""For inputs at which every gradient was zero."""

_SPARSIFY = Stage("pixel exchange", searches.sparsify, steps=100, attempts=0.3, classes=3)


def suited(stages: tuple[Stage, ...], norm: Norm) -> list[Stage]:
    """The stages as they run under this norm."""
    if norm is l0:  # APGD has no form for L0
        stages = tuple(_SPARSIFY if stage.name == "APGD" else stage for stage in stages)
    rename = {"Square": "random search"} if norm in (l1, l0) else {}
    return [replace(stage, name=rename.get(stage.name, stage.name)) for stage in stages]


def names(norm: Norm) -> list[str]:
    """The name of each attack, in the order in which they first run."""
    every = WITH_GRADIENTS + MASKING_CHECK + WITHOUT_GRADIENTS
    return list(dict.fromkeys(each.name for each in suited(every, norm)))
