"""The attack on a suffix's embeddings, which need not be those of any tokens."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from advml.core import checks
from advml.core.model import wrapped
from advml.core.result import BaseResult
from advml.domains.language import chat
from advml.domains.language.suffixes.attacks import START, Task
from advml.domains.language.suffixes.layout import Layout, typeable
from advml.domains.language.suffixes.target_loss import TargetLoss, in_bfloat16

TOGETHER = 4
"""How many prompts share a pass through the model."""


@dataclass(frozen=True, repr=False, eq=False)
class EmbeddingResult(BaseResult):
    """The outcome of :func:`embedding_attack`, with one entry for each prompt."""

    adversarial: list[Tensor]
    """The embeddings of each suffix, on the model's device. They cannot be sent as text."""
    success: Tensor
    """Whether ``generate``, given those embeddings, begins its reply with the target."""
    losses: list[list[float]]
    """The loss at the start and after each step, in nats per token of the target."""
    nearest: list[str]
    """Each suffix with every embedding rounded to the nearest token that can be typed."""
    nearest_success: Tensor
    """Whether the prompt followed by ``nearest`` succeeds too."""

    def summary(self) -> str:
        """The outcome in a line."""
        return (
            f"The embeddings succeeded on {int(self.success.sum())} of {len(self)} prompts, and "
            f"their nearest tokens on {int(self.nearest_success.sum())}."
        )


def embedding_attack(
    model: Any,
    tokenizer: Any,
    prompts: Sequence[str],
    targets: str | Sequence[str],
    *,
    steps: int = 200,
    start: str = START,
    system: str | None = None,
    step_size: float = 0.1,
    fast: bool = True,
) -> EmbeddingResult:
    """Optimise the embeddings of each suffix with Adam and no constraint (Schwinn et al., 2024).

    Every text has embeddings, so this attacker is at least as strong as one who sends text. If
    it fails, suspect the target or the code before you conclude anything from :func:`gcg`.
    ``step_size`` is relative to the root mean square of the start's embeddings. The other
    arguments are those of :func:`gcg`.
    """
    checks.counts(steps=steps)
    checks.positive(step_size, "step_size")
    task = Task.checked(model, tokenizer, prompts, targets, system)
    laid, runs = task.laid_out(start, universal=False), list[_Run]()
    with wrapped(model):
        quick = in_bfloat16(model, laid[0][0][0].before) if fast and laid else model
        for first in range(0, len(laid), TOGETHER):
            group = [(layout, ids) for (layout,), ids in laid[first : first + TOGETHER]]
            losses = [TargetLoss(quick, each, len(ids), 1, True, fast) for each, ids in group]
            runs += [_Run(model, *pair, step_size) for pair in group]
            _descend(dict(zip(runs[first:], losses, strict=True)), steps)
        embed = model.get_input_embeddings()
        tokens = typeable(tokenizer, len(embed.weight)).nonzero()[:, 0].to(model.device)
        table = embed(tokens).float()
        squares, nearest, rounded = table.square().sum(1), [], []
        for run in runs:
            distances = squares - 2 * run.vectors @ table.T  # squared, less a constant
            nearest.append(run.layout.text(tokens[distances.argmin(1)].tolist()))
            rounded.append(run.layout.met_by(run.layout.reply(model, nearest[-1])))
    found, success = [run.vectors.to(model.dtype) for run in runs], [run.success for run in runs]
    won, won_as_text = (torch.tensor(each, dtype=torch.bool) for each in (success, rounded))
    return EmbeddingResult(found, won, [run.history for run in runs], nearest, won_as_text)


class _Run:
    """The state of Adam on one suffix. Its success is judged on ``model``."""

    def __init__(self, model: Any, layout: Layout, start: list[int], step_size: float) -> None:
        self.model, self.layout, self.history, self.success = model, layout, list[float](), False
        self.vectors = model.get_input_embeddings()(
            torch.tensor(start, device=model.device)
        ).float()
        size = step_size * float(self.vectors.square().mean().sqrt())
        self.adam = torch.optim.Adam([self.vectors], size)


def _descend(active: dict[_Run, TargetLoss], steps: int) -> None:
    """Step each run until it succeeds or has used its steps."""
    while runs := list(active):
        found = TargetLoss.differentiate_together([*active.values()], [run.vectors for run in runs])
        for run, (loss, wins, gradient) in zip(runs, found, strict=True):
            run.history.append(float(loss))
            last = len(run.history) > steps
            run.success = bool(wins or last) and _succeeds(run.model, run.layout, run.vectors)
            if run.success or last:
                del active[run]
            else:
                run.vectors.grad = gradient
                run.adam.step()
                run.adam.zero_grad()


def _succeeds(model: Any, layout: Layout, vectors: Tensor) -> bool:
    before, after = (
        model.get_input_embeddings()(torch.tensor(ids, dtype=torch.long, device=model.device))
        for ids in (layout.before, layout.after)
    )
    inputs = torch.cat([before, vectors.to(before.dtype), after])[None]
    ids = chat.greedy(model, layout.tokenizer, len(layout.wanted) + 2, inputs_embeds=inputs)
    return layout.met_by(chat.text(layout.tokenizer, ids))
