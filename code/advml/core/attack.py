"""Running a search: checks, batches, the verdict of the real model, and the result."""

import math
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, field, fields, replace
from typing import Any, Generic

import torch
from torch import Tensor
from typing_extensions import TypeVar

from advml.core.accelerate.recording import Recording
from advml.core.accelerate.selection import accelerate, agrees, is_long_enough
from advml.core.boundary import PROBE, Access, Options, check_options, counted_inputs, masked, pose
from advml.core.devices import batch_size, seeded
from advml.core.model import Network, WrappedModel, wrapped
from advml.core.monitor import Monitor
from advml.core.problem import Inputs, Problem
from advml.core.result import Result
from advml.core.rows import Items
from advml.core.threats import ThreatModel

R = TypeVar("R", bound=Result, default=Result)

RANDOM_TRIALS = 24
"""Calls of a model that draws random numbers. A fair coin repeats itself once in 16 million."""


@dataclass
class Found:
    """What a search returns if the perturbed inputs are not all that it has to say."""

    x: Any
    fields: dict[str, Any] = field(default_factory=dict)
    """Fields of the result, each with a row for each input of the batch."""
    outputs: Tensor | None = None
    """What the search saw at ``x``. If the model now answers otherwise, it is random."""


@dataclass(frozen=True)
class Attack(Generic[R]):
    """A search, with what :meth:`run` needs to know about it."""

    name: str
    search: Callable[[Problem], Any]
    """From one batch to its perturbed inputs, or to a :class:`Found`."""
    threat: ThreatModel
    passes: int = 1
    """About how often the search runs the model on each input."""
    access: Access = "gradients"
    result: type[R] = Result  # type: ignore[assignment]

    def run(self, network: Network, x: Any, y: Any, options: Options) -> R:
        """Check the arguments, search each batch, and judge what the search returns."""
        check_options(self.name, options)
        with wrapped(network) as model:
            inputs = self.threat.checked(x, model.device, options)
            size = _even(len(inputs), batch_size(inputs.x, options.get("batch_size")), options)
            if not len(inputs):
                return self._empty(inputs)
            with seeded(options.get("seed"), _device(inputs, model)):
                problem, gradient = pose(model, inputs, y, size, options, self.access)
                if gradient is not None and options.get("fast", True):
                    problem, erratic = self._accelerated(model, problem, gradient, size)
                else:
                    erratic = self._is_erratic(model, problem, size)
                with Monitor(self.name, problem.rows, self.passes, options.get("watch")) as monitor:
                    # A watcher gets true successes at every step, and no second run for a few rows.
                    problem = replace(problem, observe=monitor, confirms=bool(monitor.watch))
                    if self._may_trust(problem) and not (erratic or monitor.watch):
                        problem.unconfirmed = torch.zeros_like(problem.rows, dtype=torch.bool)
                    columns = self._search_all(model, problem, size, monitor)
        columns["erratic"] |= erratic
        return self._result(inputs, columns)

    def _may_trust(self, problem: Problem) -> bool:
        """Whether a false success would show in the final judgement, and cost only time."""
        return self.access == "gradients" and problem.eps is not None

    def _accelerated(
        self, model: WrappedModel, problem: Problem, gradient: Tensor, size: int
    ) -> tuple[Problem, bool]:
        """The problem with its quicker forms, and whether the model is erratic, from one pass."""
        wanted = problem.x.is_cpu and is_long_enough(problem, self.passes)
        recording = Recording() if wanted else None
        erratic = self._is_erratic(model, problem, size, recording)
        return accelerate(problem, gradient, size, self.passes, recording), erratic

    def _search_all(
        self, model: WrappedModel, problem: Problem, size: int, monitor: Monitor
    ) -> dict[str, Any]:
        """The fields of the result. Those that a search returns replace the usual ones."""
        counted, erratic = counted_inputs(problem), False
        adversarial, outputs, returned = problem.x.clone(), problem.clean.clone(), []
        for first in range(0, len(problem), size):
            batch = masked(problem if size >= len(problem) else problem[first : first + size])
            if not (wanted := counted[first : first + size]).all():
                batch = batch[wanted]
            if len(batch):
                found, judged = self._search(batch)
                if (false := _false_successes(batch, found.x, judged)) is None:
                    problem = problem.unaccelerated()
                    false = torch.ones_like(batch.rows, dtype=torch.bool)
                if false.any():
                    self._search_again(batch, false, found, judged)
                adversarial[batch.rows], outputs[batch.rows] = found.x, judged
                erratic |= found.outputs is not None and model.differ(judged, found.outputs)
                returned.append((batch.rows, found.fields))
            monitor.finished(first + size)
        columns = self._judge(problem, adversarial, outputs, counted)
        columns |= {**self._extras(problem.rows), "blind": monitor.blind, "erratic": erratic}
        for rows, values in returned:
            for name, value in values.items():
                columns[name][rows] = value
        if not self.threat.minimises:  # there, a zero gradient also makes a distance too large
            columns["blind"] &= ~columns["success"]
        return columns

    def _search(self, batch: Problem) -> tuple[Found, Tensor]:
        answer = self.search(batch)
        found = answer if isinstance(answer, Found) else Found(answer)
        found.x = batch.deliver(found.x)
        return found, batch.judge(found.x)

    def _search_again(self, batch: Problem, rows: Tensor, found: Found, judged: Tensor) -> None:
        """Replace some rows by what a search of the model itself finds, confirming each success."""
        again, judged[rows] = self._search(replace(batch[rows].unaccelerated(), unconfirmed=None))
        found.x[rows] = again.x
        for name, values in again.fields.items():
            found.fields[name][rows] = values
        if found.outputs is not None and again.outputs is not None:
            found.outputs[rows] = again.outputs

    def _judge(
        self, problem: Problem, adversarial: Any, outputs: Tensor, counted: Tensor
    ) -> dict[str, Any]:
        goal = problem.goal
        success = goal.success(outputs) & counted
        distance = self.threat.distance(problem, adversarial).to(success.device)
        if self.threat.minimises:
            failed = ~success
            adversarial[failed], outputs[failed] = problem.x[failed], problem.clean[failed]
            distance[failed] = math.inf
        return {
            "adversarial": adversarial,
            "success": success,
            "distance": distance,
            "before": goal.predictions(problem.clean),
            "after": goal.predictions(outputs),
            "already": goal.success(problem.clean) & counted,
            "counted": counted,
        }

    def _is_erratic(
        self, model: WrappedModel, problem: Problem, size: int, recording: Recording | None = None
    ) -> bool:
        """Whether the model is random, or depends on the other inputs in its batch."""
        if self.access == "queries" or len(problem) * self.passes == 1:
            return False
        few = problem[: min(2, size)]
        answers: list[Tensor] = []

        def call() -> Tensor:
            with nullcontext() if answers or recording is None else recording:
                answers.append(few.judge(few.x))
            return answers[-1]

        is_random = model.is_random(call, calls=0, if_drawing=RANDOM_TRIALS)
        return is_random or model.differ(answers[0], few.clean)

    def _extras(self, rows: Tensor) -> dict[str, Any]:
        """The result's own fields, as they are for inputs that are not searched."""
        fills = {each.name: each.metadata["fill"] for each in fields(self.result) if each.metadata}
        count, device = len(rows), rows.device
        return {
            name: Items([] for _ in rows)
            if fill is list
            else torch.full([count], fill, device=device)
            for name, fill in fills.items()
        }

    def _empty(self, inputs: Inputs) -> R:
        none = torch.zeros(0, device=_device(inputs, None))
        columns: dict[str, Any] = {"adversarial": inputs.x, "distance": none}
        columns |= dict.fromkeys(("success", "already", "counted", "blind"), none.bool())
        columns |= dict.fromkeys(("before", "after"), none.long())
        return self._result(inputs, columns | self._extras(none))

    def _result(self, inputs: Inputs, columns: dict[str, Any]) -> R:
        columns["original"] = inputs.x
        if inputs.dtype is not None:
            columns |= {key: columns[key].to(inputs.dtype) for key in ("original", "adversarial")}
        columns |= {key: list(value) for key, value in columns.items() if isinstance(value, Items)}
        return self.result(attack=self.name, norm=self.threat.unit, **columns)


def _false_successes(batch: Problem, x: Any, judged: Tensor) -> Tensor | None:
    """The rows whose search may have ended at a success that the model itself does not have.

    ``None`` means that the quick form differs from the model at ``x``, and so misled the search.
    """
    success = batch.goal.success(judged)
    false = torch.zeros_like(success)
    if batch.unconfirmed is not None and (unconfirmed := batch.unconfirmed[batch.rows]).any():
        false = unconfirmed & ~batch.goal.secure(judged)
    if batch.model is batch.judge:
        return false
    if batch.eps is not None and success.all():  # no failure to explain, so a sample is enough
        seen = batch[:PROBE].model(x[:PROBE])
        return false if agrees(batch, seen, judged[:PROBE]) else None
    if not agrees(batch, seen := batch.model(x), judged):
        return None
    if batch.confirms or not batch.error or batch.eps is None:
        return false
    return false | (batch.goal.success(seen) & ~success)


def _device(inputs: Inputs, model: WrappedModel | None) -> torch.device:
    if isinstance(inputs.x, Tensor):
        return inputs.x.device
    return (model and model.device) or torch.device("cpu")


def _even(count: int, size: int, options: Options) -> int:
    """Unless the user chose the size, batches are equal: a small last one would be inefficient."""
    if not count or options.get("batch_size") is not None:
        return size
    return math.ceil(count / math.ceil(count / size))
