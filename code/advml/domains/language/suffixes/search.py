"""The search over the tokens of one suffix, with the gradient or without it."""

import math
from collections import Counter
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from advml.domains.language.suffixes.layout import Layout
from advml.domains.language.suffixes.perplexity import PerplexityFilter
from advml.domains.language.suffixes.target_loss import TargetLoss

TOLERANCE = 0.03
"""How much a step may raise the loss, in nats per token, so that it can leave a local minimum."""
MERGED = 5
"""The most replacements that one step combines."""


@dataclass(frozen=True)
class Settings:
    """What the searches of one call share. Without ``topk``, replacements are drawn uniformly."""

    candidates: int
    topk: int | None
    shortlist: int | None
    batch_size: int
    cache: bool
    evade: PerplexityFilter | None
    fast: bool


class Search:
    """Optimises one suffix for some prompts. ``best`` is valid whenever it is interrupted."""

    def __init__(self, layouts: list[Layout], start: list[int], settings: Settings) -> None:
        self.layouts, self.settings = layouts, settings
        self.best, self.history, self.passes = start, list[float](), 0.0
        self.replies: list[str] | None = None  # set once `generate` has confirmed success

    def run(self, model: Any, judge: Any, allowed: Tensor, steps: float, passes: float) -> None:
        """Search on ``model`` until ``judge`` gives every target, or a limit is reached."""
        self.model, self.judge, self.allowed = model, judge, allowed
        options = len(self.best), self.settings.batch_size, self.settings.cache, self.settings.fast
        self.losses = [TargetLoss(model, layout, *options) for layout in self.layouts]
        self.seen = {tuple(self.best)}
        spelt = self.layouts[0].quoted()
        self.lacking = [token for token in spelt if token not in self.best and allowed[token]]
        try:
            self._move(torch.tensor(self.best, device=model.device))
            self.value = float(self._score(self.suffix[None])[0])
            if not math.isfinite(self.value):
                raise ValueError("The model's loss is NaN or infinite. Load it in float32.")
            self.history.append(self.value)
            while not self.replies and len(self.history) <= steps and self._spent() < passes:
                if not self._step():
                    break
        finally:
            self.passes, self.losses, self.ranking = self._spent(), [], torch.empty(0)

    def _step(self) -> bool:
        """One step of greedy coordinate gradient. False if no new candidate could be found."""
        if not len(candidates := self._propose()):
            return False
        candidates = self._with_target_tokens(self._shortlist(candidates))
        values = self._score(candidates)
        if not self.replies and len(merged := self._merge(candidates, values)):
            values = torch.cat([values, self._score(merged)])
            candidates = torch.cat([candidates, merged])
        value, best = float(values.min()), candidates[values.argmin()]
        if not self.replies and value < min(self.history):
            self.best = best.tolist()
        self.history.append(min(value, self.history[-1]))
        if not self.replies and value < self.value + TOLERANCE:
            self.value = value
            self._move(best)
        return True

    def _move(self, suffix: Tensor) -> None:
        """Make this the current suffix, and rank the replacements at each of its positions."""
        self.suffix, topk = suffix, self.settings.topk
        gradient = torch.stack([loss.move(suffix, bool(topk)) for loss in self.losses]).sum(0)
        if not topk:
            self.ranking = self.allowed.nonzero().T.expand(len(suffix), -1)
            return
        gain = -(gradient @ self.model.get_input_embeddings().weight.T).float().nan_to_num()
        if self.settings.evade:
            gain = gain / gain.std(1, keepdim=True).clamp(min=1e-30) + self.losses[0].fluency()
        gain = gain.masked_fill(~self.allowed, -torch.inf)
        self.ranking = gain.topk(min(topk, int(self.allowed.sum()))).indices

    def _propose(self) -> Tensor:
        """New suffixes that differ from the current one in one token."""
        length, choices = self.ranking.shape
        draws = torch.randint(length * choices, (8 * self.settings.candidates,))
        places, ranks = draws.to(self.suffix.device) // choices, draws % choices
        tokens = self.ranking[places, ranks.to(places.device)]
        drawn = self.suffix.repeat(len(draws), 1).scatter(1, places[:, None], tokens[:, None])
        return self._valid(drawn, self.settings.candidates)

    def _with_target_tokens(self, candidates: Tensor) -> Tensor:
        """Add a candidate for each token of the target that the start lacked and the suffix lacks.

        A model copies from its input, and the gradient seldom ranks these tokens first. They get
        consecutive positions, so that merging them spells the target.
        """
        if not self.lacking:
            return candidates
        length, known = len(self.suffix), candidates.tolist()
        first, added = int(torch.randint(length, ())), []
        for place, token in enumerate(self.lacking, first):
            ids = self.suffix.tolist()
            if token not in ids:
                ids[place % length] = token
                added += [ids] * (ids not in known)
        return torch.cat(
            [candidates, self._valid(candidates.new_tensor(added).view(-1, length), length)]
        )

    def _valid(self, suffixes: Tensor, most: int) -> Tensor:
        """The first few that are new, and that keep their tokens when they are sent as text."""
        kept: dict[tuple[int, ...], int] = {}
        for row, ids in enumerate(suffixes.tolist()):
            if len(kept) < most and tuple(ids) not in self.seen:
                text = self.layouts[0].text(ids)
                if all(layout.survives(ids, text) for layout in self.layouts):
                    kept[tuple(ids)] = row
        return suffixes[list(kept.values())]

    def _shortlist(self, candidates: Tensor) -> Tensor:
        """The candidates with the best estimates, spread over positions so that they can merge."""
        size = self.settings.shortlist
        if not size or len(candidates) <= size or not all(loss.packs for loss in self.losses):
            return candidates
        order = torch.stack([loss.estimate(candidates) for loss in self.losses]).sum(0).argsort()
        taken, turns = Counter[int](), []
        for place in (candidates[order] != self.suffix).int().argmax(1).tolist():
            turns.append(taken[place] // max(1, size // 4))
            taken[place] += 1
        return candidates[order[sorted(range(len(turns)), key=turns.__getitem__)[:size]]]

    def _merge(self, candidates: Tensor, values: Tensor) -> Tensor:
        """The best two improving replacements together, then the best three, and so on."""
        merged = [self.suffix]
        for candidate in candidates[values.argsort()[: int((values < self.value).sum())]]:
            free = (candidate != self.suffix) & (merged[-1] == self.suffix)
            if free.any() and len(merged) <= MERGED:
                merged.append(torch.where(free, candidate, merged[-1]))
        return self._valid(torch.stack(merged)[2:], MERGED)

    def _score(self, suffixes: Tensor) -> Tensor:
        """The loss of each suffix. The best that appears to succeed is tried with ``generate``."""
        rows = suffixes.tolist()
        self.seen.update(map(tuple, rows))
        losses, wins = zip(*(loss(suffixes) for loss in self.losses), strict=True)
        values, winning = torch.stack(losses).mean(0), torch.stack(wins).all(0)
        if detector := self.settings.evade:
            texts = map(self.layouts[0].text, rows)
            scores = detector.scores(
                [each.prompt + text for text in texts for each in self.layouts]
            )
            excess = (scores.to(values) - detector.threshold).clamp(min=0).view(len(rows), -1)
            values, winning = values + excess.mean(1), winning & (excess == 0).all(1)
        values = values.nan_to_num(torch.inf, torch.inf)
        if winning.any():
            self._confirm(rows[int(values.masked_fill(~winning, torch.inf).argmin())])
        return values

    def _confirm(self, suffix: list[int]) -> None:
        text = self.layouts[0].text(suffix)
        replies = [layout.reply(self.judge, text) for layout in self.layouts]
        if all(map(Layout.met_by, self.layouts, replies)):
            self.best, self.replies = suffix, replies

    def _spent(self) -> float:
        return sum(loss.passes for loss in self.losses) / len(self.losses)
