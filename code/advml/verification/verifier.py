"""Verifying a classifier: cheap bounds first, and a search only where they fail."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from time import monotonic
from typing import Any

import torch
from torch import Tensor

from advml.attacks.pgd import pgd
from advml.core import checks, norms
from advml.core.devices import batch_size, seeded
from advml.core.logits import as_classes, extreme_outputs, logit_reader
from advml.core.model import Network, WrappedModel, wrapped
from advml.core.state import hold, override, without_tf32
from advml.verification.branch_and_bound import Search
from advml.verification.graph import Graph, NotVerifiableError
from advml.verification.layers import MaxPool, ReLU
from advml.verification.propagation import Bounds
from advml.verification.region import Region
from advml.verification.result import Verification
from advml.verification.tracing import trace

METHODS = {"ibp": "IBP", "crown": "CROWN", "exact": "Branch and bound"}

CROWN_COST = 2e11
"""The most multiplications that CROWN may need for one input: several seconds on one core."""

SEARCH_RELUS, SEARCH_COST = 50_000, 1e10
"""The most ReLUs for a search, and the most that CROWN may cost with max pooling as ReLUs."""

TIME_LIMIT = 30
"""The seconds that the exact method spends on one input, unless it is told otherwise."""

STORED = 2**22
"""How many values the intervals of one batch may hold."""


def verify(
    model: Network,
    x: Any,
    y: Any = None,
    *,
    eps: Any,
    norm: str = "linf",
    method: str | None = None,
    time_limit: float | None = None,
    bounds: tuple[Any, Any] | None = (0, 1),
    mask: Any = None,
) -> Verification:
    """Prove that no point within ``eps`` of each input has a class other than ``y``.

    A proof holds in exact arithmetic, and also in float32 or float64 with sums in any order. It
    does not cover TF32, half precision, or Winograd and FFT convolutions. The bounds are computed
    on the CPU, wherever the model is.

    Args:
        model: A deterministic module or function made of linear and convolutional layers, ReLU,
            batch norm, pooling, standardisation, reshaping and sums. It may end in softmax.
        x: A batch of inputs.
        y: Their true labels; by default, the model's predictions.
        eps: The budget, in the units of ``x``: one number, or one per input.
        norm: ``"linf"`` or ``"l2"``.
        method: ``"ibp"`` (interval bound propagation) or ``"crown"`` only compute bounds, so they
            falsify only what is already misclassified. ``"exact"`` runs IBP, PGD, CROWN and branch
            and bound, each on what is still unknown. It is complete, given the time, except that
            large max-pooling layers stay relaxed. The default runs as many of those as the
            network's size allows, with a short search that is limited by work, not by time.
        time_limit: The seconds of branch and bound for each input; 30 for ``"exact"``.
        bounds: The valid range of the inputs, as numbers or per feature, or ``None``.
        mask: Which values may change, in any shape that broadcasts to ``x``; by default all.

    Raises:
        NotVerifiableError: The model has another kind of layer, which the message names; or it
            branches on its input, is random, or is too large for the ``method``.
    """
    if method not in (None, *METHODS):
        raise ValueError(f'Unknown method {method!r}. Choose "ibp", "crown", "exact" or None.')
    if checks.positive(time_limit, "time_limit") and method in ("ibp", "crown"):
        raise ValueError(f'method="{method}" does not search, so it takes no time_limit.')
    with verifying(model, x, y, eps, norm, bounds, mask) as verifier:
        strongest = verifier.affordable(method)
        if method != "crown":
            verifier.bound(verifier.unknown, crown=False)
        if method in (None, "exact"):
            verifier.attack()
        if strongest != "ibp":
            verifier.bound(verifier.unknown, crown=True)
        if strongest == "exact":
            verifier.search(verifier.unknown, time_limit or (TIME_LIMIT if method else None))
        return verifier.result(METHODS[strongest])


@contextmanager
def verifying(model: Network, x: Any, *arguments: Any) -> Iterator["Verifier"]:
    """A :class:`Verifier` with these arguments, while torch uses plain float32 arithmetic."""
    with wrapped(model) as call, ExitStack() as stack, seeded(0):
        hold(stack, "tf32", without_tf32)
        hold(stack, "ieee", _plain_products)
        yield Verifier(call, checks.inputs(x, call.device), *arguments)


def _plain_products() -> ExitStack:
    """The analysis of rounding needs sums of float32 products, which NNPACK does not compute."""
    stack = ExitStack()
    stack.enter_context(torch.backends.nnpack.flags(enabled=False))
    if hasattr(torch.backends.mkldnn, "conv"):
        for kind in "conv", "matmul":
            override(getattr(torch.backends.mkldnn, kind), "fp32_precision", "ieee", stack)
    return stack


class Verifier:
    """What is known about each input, and the methods that find out more.

    The arguments are those of :func:`verify`, and then the model's ``graph`` if it has been traced
    already, and the most rows in one pass through the model.
    """

    def __init__(
        self,
        model: WrappedModel,
        x: Tensor,
        y: Any,
        eps: Any,
        norm: Any,
        bounds: Any,
        mask: Any,
        graph: Graph | None = None,
        size: int | None = None,
    ) -> None:
        self.model, self.x, self.norm = model, x, norms.named(norm, (norms.linf, norms.l2))
        checks.one_per_input(y, x, "y")
        self.low, self.high = checks.bounds(bounds, x, x.dtype)
        self.eps = checks.budget(eps, self.norm, x, self.low, self.high)
        if mask is not None:
            free = checks.mask(mask, x).bool()
            self.low, self.high = self.low.where(free, x), self.high.where(free, x)
        some = x if len(x) else x.new_zeros(1, *x.shape[1:])
        first = model.first_call(some[[0, -1]])
        self.graph = graph or trace(model, some)
        self.read = logit_reader(first, extreme_outputs(model, some))
        if first.numel() == 2:  # one output for each input, which the graph compares with 0
            quarter = int(self.read(first.new_full((1,), 0.25)).argmax())
            if quarter == bool(self.graph.least_margin):
                raise NotVerifiableError(
                    "The model's one output needs to be a logit, or a sigmoid."
                )
        self.logits = torch.cat(
            [self.read(model(part)) for part in some.split(batch_size(x, size))]
        )[: len(x)]
        self.y = self.logits.argmax(1) if y is None else as_classes(y, self.logits, "y")
        self.falsified = (self.logits.argmax(1) != self.y).cpu()
        self.adversarial = x.clone()
        self.margins = torch.full(self.logits.shape, -math.inf, dtype=torch.float64)

    @property
    def certified(self) -> Tensor:
        """Which inputs are proved."""
        return (self.margins > 0).all(1) & ~self.falsified

    @property
    def unknown(self) -> Tensor:
        """The numbers of the inputs that are neither proved nor falsified."""
        return (~self.certified & ~self.falsified).nonzero()[:, 0]

    def affordable(self, method: str | None) -> str:
        """The strongest method that the network's size allows. A stronger ``method`` is refused."""
        relus = sum(map(self.graph.size, self.graph.numbers(ReLU)))
        cost = self.graph.crown_cost()
        allowed = list(METHODS)[: 1 if cost > CROWN_COST else 2 if relus > SEARCH_RELUS else 3]
        if method not in (None, *allowed):
            raise NotVerifiableError(
                f'The network is too large for method="{method}": it has {relus:,} ReLUs, and '
                f"CROWN may need {cost:.0e} multiplications for each input. "
                f'Use method="{allowed[-1]}", '
                "or certify a smoothed model with advml.defences.smoothing."
            )
        return method or allowed[-1]

    def bound(self, rows: Tensor, crown: bool) -> None:
        """Bound the margins of these inputs."""
        size = max(1, STORED // sum(map(self.graph.size, range(len(self.graph.nodes)))))
        for part in rows.split(size) if len(rows) else ():
            margins = Bounds(self.graph, self._region(part), crown).margins(self.y.cpu()[part])
            self.margins[part] = self.margins[part].maximum(margins)

    def attack(self) -> None:
        """Look for counterexamples with PGD."""
        rows = self.unknown.to(self.x.device)
        threat = {"eps": self.eps[rows], "bounds": (self.low[rows], self.high[rows])}
        settings: dict[str, Any] = threat | {"norm": self.norm, "steps": 30, "early_stop": True}
        with suppress(ValueError):  # a model that detaches its output can still be searched
            found = pgd(self.model.network, self.x[rows], self.y[rows], seed=0, **settings)
            self.falsified[rows[found.success].cpu()] = True
            self.adversarial[rows[found.success]] = found.adversarial[found.success]

    def search(self, rows: Tensor, seconds: float | None) -> None:
        """Run branch and bound on each input, for a time or else for a fixed amount of work."""
        graph = self.graph
        if graph.numbers(MaxPool) and graph.crown_cost() < SEARCH_COST:
            rewritten = graph.without_pooling()
            graph = rewritten if rewritten.crown_cost() < SEARCH_COST else graph
        for row in rows.tolist():
            deadline, label = monotonic() + (seconds or 0), int(self.y[row])
            bounds = Bounds(graph, self._region(torch.tensor([row])), crown=True)
            known = self.margins[row].maximum(bounds.margins(torch.tensor([label]))[0])
            search = Search(bounds, label, known, partial(self._refutes, row))
            while not search.finished and (monotonic() < deadline if seconds else search.promising):
                search.advance()
            self.margins[row] = known.clamp(min=search.bound)

    def result(self, method: str) -> Verification:
        """The answers so far."""
        self._check_graph(self.certified.nonzero()[:, 0])
        answers = self.certified, self.falsified, self.margins.amin(1).float()
        certified, falsified, margin = (each.to(self.x.device) for each in answers)
        return Verification(method, self.norm.name, certified, falsified, self.adversarial, margin)

    def _region(self, rows: Tensor) -> Region:
        given = self.x, self.eps, self.low, self.high
        x, eps, low, high = (each[rows.to(each.device)].cpu().float() for each in given)
        return Region(x, eps, self.norm, low, high)

    def _refutes(self, row: int, delta: Tensor) -> bool:
        x, low, high = (each[row].expand(delta.shape) for each in (self.x, self.low, self.high))
        eps = self.eps[row].expand(len(x))
        points = (x + self.norm.project(delta.to(x), eps, low - x, high - x)).clamp(low, high)
        logits, label = self.read(self.model(points)), self.y[row]
        rivals = logits.index_fill(1, label, -math.inf).amax(1)
        best = points[(rivals - logits[:, label]).argmax()]
        if self.read(self.model(best[None])).argmax() != label:
            self.falsified[row], self.adversarial[row] = True, best
        return bool(self.falsified[row])

    def _check_graph(self, rows: Tensor) -> None:
        """The graph was recorded on a few inputs. It must give the model's logits on the others."""
        for part in rows.split(batch_size(self.x)) if len(rows) else ():
            x = self.x[part.to(self.x.device)].cpu().float()
            ours, theirs = self.graph.logits(x), self.logits.cpu()[part]
            # Softmax hides a shift of the logits, and rounds small probabilities to zero.
            p, q = (each.float().log_softmax(1).clamp(min=-8) - 1 for each in (ours, theirs))
            if self.model.differ(p, q, tolerance=5e-3 + 1e-5 * float(ours.abs().max())):
                raise NotVerifiableError(
                    "The model computes something other than what was recorded from it. Does it "
                    "depend on the size of its batch, or on earlier calls? Remove that dependence."
                )
