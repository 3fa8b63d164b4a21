"""Choosing a quicker form of the model for a search, and checking it before and after."""

from dataclasses import replace
from functools import cache

import torch
import torch.nn.functional as F
from torch import Tensor

from advml.core.accelerate.recording import Recording
from advml.core.accelerate.rewriting import Rewritten
from advml.core.devices import has_bfloat16
from advml.core.model import Function, WrappedModel
from advml.core.problem import Problem, gradient_of
from advml.core.rows import flat

LEAST_WORK = 7e5
"""Multiplications for each torch call. With fewer, intercepting it takes longer than it saves."""

NORM_WORK = 4e6
"""Folding a batch norm saves as much as speeding up this many multiplications, at any size."""

# For each precision: the error allowed in an output, as a fraction of the outputs' range, and the
# least cosine between the quick gradient and the real one.
FLOAT32 = 1e-3, 0.98
BFLOAT16 = 3e-2, 0.8


def is_long_enough(problem: Problem, passes: int) -> bool:
    """Whether a search of this many passes could repay setting up a quicker form."""
    return problem.x.dtype == torch.float32 and passes >= 4 and len(problem) * passes >= 10


def accelerate(
    problem: Problem, gradient: Tensor, batch: int, passes: int, recording: Recording | None = None
) -> Problem:
    """The problem with quicker forms of its model, where they are faithful and worth setting up.

    ``gradient`` is the model's own, for the first few inputs. A ``recording`` of the model on the
    first two saves a pass.
    """
    x, judge = problem.x, problem.judge
    if not is_long_enough(problem, passes):
        return problem
    probe = problem[: len(gradient)]
    if x.is_cuda and isinstance(judge, WrappedModel):
        return _rough(problem, judge.with_tf32)
    if not x.is_cpu:
        return problem
    if recording is None:
        with Recording() as recording:
            probe[:2].judge(probe.x[:2])
    work = min(batch, len(x)) * recording.work / len(probe.x[:2])
    norms = sum(call.function is F.batch_norm for call in recording.calls)
    if work + NORM_WORK * norms < (least := LEAST_WORK * len(recording.calls)):
        return problem

    @cache
    def precise() -> Function:
        quick = Rewritten(judge, recording, torch.float32)
        return quick if faithful(quick, probe, gradient, *FLOAT32) else judge

    problem = replace(problem, precise=precise)
    if has_bfloat16() and work >= least / 2:  # on smaller layers, bfloat16 is the slower type
        rough = Rewritten(judge, recording, torch.bfloat16)
        if faithful(rough, probe, gradient, *BFLOAT16):
            return _rough(problem, rough)
    return problem.precisely()


def faithful(
    quick: Function, probe: Problem, gradient: Tensor, error: float, agreement: float
) -> bool:
    """Whether ``quick`` gives the model's outputs and the direction of its gradient."""
    try:
        with torch.enable_grad():
            x = probe.x.detach().requires_grad_()
            outputs = quick(x, **probe.extra.values)
            slope = gradient_of(probe.goal.loss(outputs), x)
    except Exception:  # the model is anyone's code, and may refuse a type or layout in any way
        return False
    cosine = F.cosine_similarity(flat(slope).double(), flat(gradient).double(), eps=1e-300)
    close = outputs.isclose(probe.clean, rtol=0, atol=error * _range(probe.clean)).all()
    return bool(close and cosine.mean() >= agreement)


def agrees(problem: Problem, outputs: Tensor, judged: Tensor) -> bool:
    """Whether the quick model's outputs match the real ones where a search ended."""
    error, _ = BFLOAT16 if problem.error else FLOAT32
    # Twice the first allowance, since this is the worst of many inputs and not of a few.
    allowed = 2 * error * max(_range(judged), _range(problem.clean))
    return bool(outputs.isclose(judged, rtol=0, atol=allowed, equal_nan=True).all())


def _rough(problem: Problem, model: Function) -> Problem:
    # A margin is the difference of two outputs, and either may be out.
    error = 2 * BFLOAT16[0] * _range(problem.goal.scores(problem.clean))
    return replace(problem, model=model, error=error)


def _range(outputs: Tensor) -> float:
    least, most = outputs.nan_to_num(0, 0, 0).aminmax()
    return float(most - least)
