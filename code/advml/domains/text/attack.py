"""Editing a few words of a text, so that a classifier changes its answer."""

import random
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from advml.core import checks as check
from advml.core.attack import Attack, Found
from advml.core.boundary import Options
from advml.core.devices import batch_size
from advml.core.goals import Goal
from advml.core.model import tensor_in
from advml.core.problem import Problem
from advml.core.queries import QueryCounter
from advml.core.rows import Items
from advml.core.threats import Discrete
from advml.domains.linear_layers import is_wide_on_cpu
from advml.domains.multilabel import WrongLabels
from advml.domains.text.candidate import WORD, Candidate, Rules
from advml.domains.text.classifier import Classifier, Text, as_texts
from advml.domains.text.edits import PROTECTED, Edits, typos
from advml.domains.text.result import TextResult
from advml.domains.text.search import FirstOrder, Search, at_random

Model = Classifier | Callable[[list[Any]], Any]

WORDS_IN_A_BATCH = 2048
"""About how many words are under attack at once. Each has hundreds of typos to keep in memory."""


def hotflip(
    classifier: Model,
    texts: Sequence[Text],
    y: Any = None,
    *,
    edits: Edits = typos,
    share: float = 1 / 3,
    protected: Collection[str] = PROTECTED,
    part: int = 1,
    queries: int = 400,
    checks: int = 12,
    guided: bool = True,
    target: Any = None,
    goal: Goal | None = None,
    seed: int = 0,
    fast: bool = True,
) -> TextResult:
    """Edit words one at a time, ranking the edits by gradient and running the model on the best.

    The ranking is the first-order estimate of Ebrahimi et al. (2018). Where the attack fails, the
    original text comes back. The default rules are for English, and cannot guarantee that the
    meaning survives: read the results.

    Args:
        classifier: A :class:`Classifier`, a pipeline of Hugging Face, or any function from a list
            of texts to a row of logits or probabilities for each. A function has no gradient, so
            its edits are ranked at random.
        texts: The strings to attack, or pairs of strings.
        y: Their true labels; by default the model's predictions.
        edits: What a word may become: :func:`typos`, :func:`synonyms`, the result of
            :func:`neighbours`, or your own function from a lower-case word to a list.
        share: The largest fraction of a text's words that may change. One word always may.
        protected: Words that are never edited and never written. Unless this is empty, so are
            those that end in "n't".
        part: Which text of a pair is edited: 0 for the first, or 1 for the second.
        queries: The most edited versions of one text to show the model.
        checks: How many of those to try for each gradient.
        guided: ``False`` ranks the edits at random, which is a control and needs no gradient.
        target: The class to aim for, one for all or one per text. By default any wrong one.
        goal: The loss and the test of success, from :mod:`advml.core.goals` or of your own.
        seed: For the ranking when it is random. The guided search has no randomness.
        fast: ``False`` searches the model exactly as it is given, never in bfloat16. Success is
            always judged on that model.
    """
    queries, checks = check.count(queries, "queries"), check.count(checks, "checks")
    model, rules = _checked(classifier), Rules(edits, share, protected, part)

    def search(problem: Problem, work: list[Candidate], counter: QueryCounter) -> None:
        rank: Any = at_random
        if isinstance(model, Classifier):
            rank = FirstOrder(model, fast, part) if guided else rank
            if fast and is_wide_on_cpu(model.table):
                problem = problem.with_model(partial(model.logits, fast=True))
        Search(problem, work, rank, counter, checks).run()

    options = Options(target=target, goal=goal, seed=seed)
    return _run("hotflip", search, rules, queries, model, texts, y, options)


def random_edits(
    classifier: Model,
    texts: Sequence[Text],
    y: Any = None,
    *,
    edits: Edits = typos,
    share: float = 1 / 3,
    protected: Collection[str] = PROTECTED,
    part: int = 1,
    target: Any = None,
    goal: Goal | None = None,
    seed: int = 0,
) -> TextResult:
    """The control for :func:`hotflip`: as many edits as its rules allow, chosen at random.

    The arguments are those of :func:`hotflip`. The edited text comes back whatever its effect.
    """

    def search(_: Problem, work: list[Candidate], counter: QueryCounter) -> None:
        for each in work:
            positions = random.sample(list(each.options), min(each.cap, len(each.options)))
            each.changes = {i: random.choice(each.options[i]) for i in positions}
        counter.spend(counter.used.new_tensor([i for i, each in enumerate(work) if each.changes]))

    rules, options = (
        Rules(edits, share, protected, part),
        Options(target=target, goal=goal, seed=seed),
    )
    return _run("random_edits", search, rules, 1, _checked(classifier), texts, y, options)


def _run(
    name: str,
    search: Callable[[Problem, list[Candidate], QueryCounter], None],
    rules: Rules,
    queries: int,
    model: Model,
    texts: Sequence[Text],
    y: Any,
    options: Options,
) -> TextResult:
    texts, names = as_texts(texts), {}
    y = [y] * len(texts) if isinstance(y, int) else y
    if isinstance(model, Classifier):
        model.encode(texts)
        options["goal"] = options["goal"] or _default_goal(model.problem_type)
        function, names = model.logits, model.names
    else:
        function = partial(_scores, model)

    def edit(problem: Problem) -> Found:
        if problem.clean.isnan().any() or problem.clean.isposinf().any():
            raise ValueError(
                "The model returns NaN or infinity on unedited texts. Check its weights."
            )
        origin, candidates = problem.origin(), rules.candidates(problem.x)
        for candidate, loss, fooled in zip(
            candidates, origin.loss.tolist(), origin.success, strict=True
        ):
            candidate.loss, candidate.options = loss, {} if fooled else candidate.options
        search(problem, candidates, counter := QueryCounter(problem.rows, queries))
        changed = origin.loss.new_tensor([len(c.changes) for c in candidates]).float()
        fields = {
            "edits": [[(*c.spans[i], c.changes[i]) for i in sorted(c.changes)] for c in candidates],
            "share": changed / changed.new_tensor([max(1, len(c.spans)) for c in candidates]),
            "queries": counter.used,
            "distance": changed,
        }
        return Found(Items(c.input(c.changes) for c in candidates), fields)

    words = sum(len(WORD.findall(str(text))) for text in texts)
    options["batch_size"] = max(1, WORDS_IN_A_BATCH * len(texts) // max(1, words))
    attack = Attack(name, edit, Discrete(counts="words"), queries, "outputs", TextResult)
    return replace(attack.run(function, texts, y, options), names=names, part=rules.part)


def _checked(model: Any) -> Model:
    if not isinstance(model, Classifier) and hasattr(model, "tokenizer") and hasattr(model, "task"):
        return Classifier(model.model, model.tokenizer)  # a pipeline
    if not callable(model) or (
        isinstance(model, nn.Module) and hasattr(model, "get_input_embeddings")
    ):
        raise TypeError(
            f"The first argument is a {type(model).__name__}. Pass text.Classifier(model, "
            "tokenizer), or a function from texts to scores, such as model.predict_proba."
        )
    return model


def _default_goal(problem_type: str | None) -> Goal | None:
    if problem_type == "regression":
        raise ValueError(
            "This is a regression model. Say what change counts as a success, as with "
            "goal=advml.domains.regression.Lower(by=1)."
        )
    return (
        WrongLabels(probabilities=False) if problem_type == "multi_label_classification" else None
    )


def _scores(function: Callable[[list[Any]], Any], texts: list[Text]) -> Tensor:
    """What a user's function returns, from calls of a moderate size on texts of similar length."""
    size, parts = batch_size(Items(texts)), []
    order = sorted(range(len(texts)), key=lambda i: len(str(texts[i])))  # which needs less padding
    for first in range(0, len(texts), size):
        scores = function([texts[i] for i in order[first : first + size]])
        if isinstance(scores, list) and isinstance(scores[0], Tensor):
            scores = torch.stack(scores)
        scores = np.asarray(scores) if isinstance(scores, list) else scores
        if isinstance(scores, np.ndarray) and scores.dtype.kind not in "biuf":
            raise TypeError(
                "The function returns labels or dicts. Return a row of numbers for each text: "
                "the logit or probability of each class, always in the same order."
            )
        parts.append(tensor_in(scores))
    joined = torch.cat(parts) * 1.0  # Booleans and integers become floats
    # The caller reports a wrong number of rows.
    return joined[np.argsort(order)] if joined.shape[:1] == (len(texts),) else joined
