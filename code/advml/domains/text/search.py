"""The search: the gradient proposes edits, and the model itself decides between them."""

import math
import random
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import chain

import torch
from torch import Tensor

from advml.core.problem import Problem
from advml.core.queries import QueryCounter
from advml.core.rows import Items
from advml.domains.text.candidate import Candidate, Changes, Move
from advml.domains.text.classifier import Classifier, Span

Trial = tuple[int, Move, Changes]
"""The row of a candidate, a move, and the candidate's changes with that move made."""


class FirstOrder:
    """HotFlip's estimate of what each move does to the loss (Ebrahimi et al., 2018)."""

    def __init__(self, classifier: Classifier, fast: bool = False, part: int = 1) -> None:
        self.classifier, self.fast, self.part = classifier, fast, part
        self.bags: dict[tuple[str, ...], tuple[Tensor, Tensor]] = {}

    def __call__(self, problem: Problem, work: list[Candidate]) -> list[list[Move]]:
        """Each candidate's moves, from the largest estimated fall in the loss to the smallest."""
        found = self.classifier.gradients(
            [each.input(each.changes) for each in work],
            lambda logits, rows: problem.goal[problem.rows.new_tensor(rows)].loss(logits),
            self.fast,
            self.part,
        )
        ranked = []
        for candidate, (gradient, tokens) in zip(work, found, strict=True):
            order = self.estimate(candidate, gradient, tokens).argsort(stable=True)
            ranked.append(list(map(candidate.moves.__getitem__, order.tolist())))
        return ranked

    def estimate(self, candidate: Candidate, gradient: Tensor, tokens: list[Span]) -> Tensor:
        """g · (e_new - e_old) for each move, where a word's g is the mean over its tokens."""
        spans, text = candidate.located(), candidate.write(candidate.changes)
        word, token = gradient.new_tensor(spans), gradient.new_tensor(tokens)
        overlap = (token[:, 0] < word[:, 1:]) & (token[:, 1] > word[:, :1])
        g = overlap.float() @ gradient / overlap.sum(1, True).clamp(min=1)
        old = self.embed(text[start:end] for start, end in spans)
        return torch.cat(
            [(self.embed(new) - old[i]) @ g[i] for i, new in candidate.options.items()]
        )

    def embed(self, words: Iterable[str]) -> Tensor:
        """The sum of the embeddings of each word's tokens."""
        if (key := tuple(words)) not in self.bags:
            self.bags[key] = self.classifier.bags(key)
        return self.classifier.embed_bags(*self.bags[key])


def at_random(_: Problem, work: list[Candidate]) -> list[list[Move]]:
    """Each candidate's moves in a random order, which needs no gradient."""
    ranked = [list(candidate.moves) for candidate in work]
    for moves in ranked:
        random.shuffle(moves)
    return ranked


@dataclass
class Search:
    """A greedy search over a batch of candidates, one for each input of ``problem``."""

    problem: Problem
    work: list[Candidate]
    rank: Callable[[Problem, list[Candidate]], list[list[Move]]]
    queries: QueryCounter
    checks: int

    def run(self) -> None:
        """Improve each candidate until it meets the goal. A failure loses its changes."""
        active, won = [i for i, each in enumerate(self.work) if each.options], set[int]()
        ranked: dict[int, list[Move]] = {}
        while active:
            if stale := [i for i in active if i not in ranked]:
                moves = self.rank(self._part(stale), [self.work[i] for i in stale])
                ranked |= zip(stale, moves, strict=True)
            room = self.queries.left.clamp(max=self.checks).tolist()
            trials = [
                (i, *pair) for i in active for pair in shortlist(self.work[i], ranked[i], room[i])
            ]
            improved, fooled = self.check(trials) if trials else (set(), set())
            won |= fooled
            active = sorted({i for i, _, _ in trials} - won)
            ranked = {i: ranked[i] for i in active if i not in improved}
        for i in set(range(len(self.work))) - won:
            self.work[i].changes = {}

    def check(self, trials: list[Trial]) -> tuple[set[int], set[int]]:
        """Keep each candidate's best trial. Return those that improved, and those that won."""
        rows, work = self.problem.rows.new_tensor([i for i, _, _ in trials]), self.work
        self.queries.spend(rows)
        part = self.problem[rows]
        point = part.evaluate(Items(work[i].input(c) for i, _, c in trials), gradient=False)
        losses, hits = point.loss.nan_to_num(math.inf).tolist(), point.success.tolist()
        best: dict[int, tuple[bool, float, int]] = {}
        for n, ((i, move, _), loss, hit) in enumerate(zip(trials, losses, hits, strict=True)):
            work[i].effects[move] = loss - work[i].loss
            if (not hit, loss) < best.get(i, (True, work[i].loss))[:2]:
                best[i] = not hit, loss, n
        for i, (_, loss, n) in best.items():
            work[i].loss, work[i].changes = loss, trials[n][2]
        if not len(claims := rows.new_tensor([n for missed, _, n in best.values() if not missed])):
            return set(best), set()
        # A success counts only in full precision, and by more than rounding.
        exact = part.model is part.judge
        outputs = point.outputs[claims] if exact else part.judge(point.x[claims])
        return set(best), set(rows[claims][part.goal[claims].secure(outputs)].tolist())

    def _part(self, rows: list[int]) -> Problem:
        return self.problem[self.problem.rows.new_tensor(rows)]


def shortlist(candidate: Candidate, ranked: list[Move], room: int) -> list[tuple[Move, Changes]]:
    """Choose up to ``room`` moves to check next, and note them as tried."""
    known = sorted(candidate.effects, key=candidate.effects.__getitem__)
    helpful = [m for m in known if candidate.effects[m] < 0 and m[0] not in candidate.changes]

    def untried() -> Iterable[Move]:
        return (move for move in ranked if move not in candidate.effects)

    chosen: list[tuple[Move, Changes]] = []
    # A runner-up of an earlier iteration is often the next best edit. The gradient can
    # favour the wrong word, so no word may take every check while others have moves left.
    for moves, until, per_word in (
        (helpful, room // 4, 1),
        (untried(), room, max(1, room // 4)),
        (chain(untried(), known), room, room),
    ):
        taken = Counter[int]()
        for move in moves:
            if len(chosen) >= until:
                break
            if taken[move[0]] < per_word:
                changes = candidate.extended(*move)
                if (text := candidate.write(changes)) not in candidate.tried:
                    candidate.tried.add(text)
                    chosen.append((move, changes))
                    taken[move[0]] += 1
    return chosen
