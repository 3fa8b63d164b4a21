"""Mimicry against a message filter: adding benign words, or removing those typical of spam."""

from collections.abc import Iterable
from itertools import islice
from typing import Any

import numpy as np

from advml.domains.evasion.detectors import Score, scores
from advml.domains.evasion.search import Outcome, first_to_pass

SCORED_AT_ONCE = 1024
"""How many shortened messages go into one call of the score. This bounds the memory."""


def good_words(score: Score, candidates: Iterable[str], carrier: str = "") -> list[str]:
    """Rank words by how far each lowers the detection score, at one query for each word.

    Args:
        score: Gives each of a batch of messages its score, as ``decision_function`` does.
        candidates: The words to try. Repeats are dropped, and ties keep their order.
        carrier: The message that each word is added to. For a linear filter the empty one serves.

    Returns:
        All the candidates, the most helpful to the attacker first.
    """
    words = list(dict.fromkeys(_texts(candidates, "candidates")))
    if not words:
        return []
    values = scores(score, np.array([f"{carrier} {word}" for word in words], dtype=object))
    return [words[i] for i in np.argsort(values, kind="stable")]


def mimicry(model: Any, messages: Iterable[str], words: Iterable[str]) -> Outcome:
    """Append ``words`` to each message, one by one, until the filter lets it pass.

    The original text is kept whole. This is the good word attack of Lowd and Meek (2005).

    Args:
        model: A filter whose ``predict`` takes strings and answers 1 for spam.
        messages: The spam.
        words: The words in the order to add them: the start of :func:`good_words`, or random
            words as a control. The length of the list is the budget.

    Returns:
        An outcome whose cost is the number of words added.
    """
    x, padding = _texts(messages, "messages"), _texts(words, "words")

    def padded(rows: np.ndarray, k: int) -> list[str]:
        return [" ".join([message, *padding[:k]]) for message in x[rows]]

    return first_to_pass(model, x, padded, len(padding), "words added")


def omission(model: Any, messages: Iterable[str], score: Score, most: int = 10) -> Outcome:
    """Leave out each message's highest-scoring words until the filter lets it pass.

    This is the adaptive attack on a monotone filter. A word is whatever stands between
    spaces, and all its copies go together. Words are ranked once, by the score of the message
    without them. Nothing checks that what remains still carries the message.

    Args:
        model: A filter whose ``predict`` takes strings and answers 1 for spam.
        messages: The spam.
        score: The detection score that the attacker can query, such as ``model.decision_function``.
        most: The most distinct words to remove. One always remains.

    Returns:
        An outcome whose cost is the number of distinct words removed.
    """
    x = _texts(messages, "messages")
    ranked = _ranked_words(score, x)

    def shortened(rows: np.ndarray, k: int) -> list[str]:
        return [_without(x[i].split(), ranked[i][:-1][:k]) for i in rows]

    return first_to_pass(model, x, shortened, most, "words removed")


def _ranked_words(score: Score, messages: np.ndarray) -> list[list[str]]:
    """Each message's distinct words, from the one without which it scores lowest."""
    split = [message.split() for message in messages]
    distinct = [list(dict.fromkeys(words)) for words in split]
    shorter = (
        _without(words, [word]) for words, own in zip(split, distinct, strict=True) for word in own
    )
    values: list[float] = []
    while batch := list(islice(shorter, SCORED_AT_ONCE)):
        values += scores(score, np.array(batch, dtype=object)).tolist()
    left = iter(values)
    return [sorted(own, key={word: next(left) for word in own}.__getitem__) for own in distinct]


def _without(words: list[str], dropped: list[str]) -> str:
    return " ".join([word for word in words if word not in dropped])


def _texts(values: Iterable[str], name: str) -> np.ndarray:
    """An object array, because NumPy's fixed-width strings would cut off what is added."""
    texts = list(values)
    if isinstance(values, str) or not all(isinstance(text, str) for text in texts):
        raise TypeError(f"{name} must be a list of strings. Put a single string in a list.")
    return np.array([str(text) for text in texts], dtype=object)
