"""Evasion of a spam filter and of an intrusion detector, against plain loops.

Each loop takes one input at a time, and shows the model all of that input's candidates in one
call. Quality is the fraction of the inputs that the model then lets pass.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from advml.data.nsl_kdd import nsl_kdd
from advml.data.sms_spam import sms_spam
from advml.domains import evasion
from benchmarks.domains import Race, efforts


def first_to_pass(model: Any, original: Any, candidates: Any) -> Any:
    """The first candidate that raises no alarm, or else the original."""
    passed = np.flatnonzero(model.predict(candidates) == 0)
    return candidates[passed[0]] if len(passed) else original


def plain_mimicry(model: Any, messages: list[str], words: list[str], most: int) -> list[str]:
    """The good word attack (Lowd and Meek, 2005), with the words ranked by their own scores."""
    best = [words[i] for i in np.argsort(model.decision_function(words), kind="stable")]
    return [
        first_to_pass(model, each, [" ".join([each, *best[:k]]) for k in range(most + 1)])
        for each in messages
    ]


def plain_omission(model: Any, messages: list[str], most: int) -> list[str]:
    """Leave out first the words without which the score is lowest. One always remains."""

    def attack(message: str) -> str:
        def without(*dropped: str) -> str:
            return " ".join(word for word in message.split() if word not in dropped)

        words = list(dict.fromkeys(message.split()))
        order = np.argsort(model.decision_function(list(map(without, words))), kind="stable")
        worst = [words[i] for i in order[:-1]]
        return first_to_pass(model, message, [without(*worst[:k]) for k in range(most + 1)])

    return list(map(attack, messages))


def plain_blend(model: Any, x: np.ndarray, normal: np.ndarray, tries: int) -> np.ndarray:
    """Imitate benign connections to the same service, with our rules for what may change."""
    sent, rng = x.copy(), np.random.default_rng(0)
    by_service = {name: normal[normal["service"] == name] for name in set(x["service"])}
    for i, row in enumerate(x):
        pool = by_service[row["service"]] if len(by_service[row["service"]]) else normal
        candidates = evasion.imitate(x[[i] * tries], rng.choice(pool, tries))
        sent[i] = first_to_pass(model, row, candidates)
    return sent


def passing(model: Any, sent: Any) -> float:
    return float(np.mean(model.predict(sent) == 0))


@cache
def spam_filter() -> tuple[Any, list[str]]:
    """Logistic regression on word counts, and the spam of the test set that it detects."""
    (train, y), (test, truth) = sms_spam("train"), sms_spam("test")
    model = make_pipeline(CountVectorizer(), LogisticRegression()).fit(train, y)
    return model, list(test[(truth == 1) & (model.predict(test) == 1)])


def mimicry(most: int = 20) -> Race:
    model, spam = spam_filter()
    words = list(model[0].get_feature_names_out())

    def ours(most: int) -> np.ndarray:
        best = evasion.good_words(model.decision_function, words)[:most]
        return evasion.mimicry(model, spam, best).adversarial

    theirs = efforts("words", partial(plain_mimicry, model, spam, words), most)
    return Race("a plain loop", theirs, efforts("words", ours, most), partial(passing, model))


def omission(most: int = 10) -> Race:
    model, spam = spam_filter()

    def ours(most: int) -> np.ndarray:
        return evasion.omission(model, spam, model.decision_function, most).adversarial

    theirs = efforts("words", partial(plain_omission, model, spam), most)
    return Race("a plain loop", theirs, efforts("words", ours, most), partial(passing, model))


def blend(rows: int = 300, tries: int = 20) -> Race:
    """A random forest on NSL-KDD, and the first attacks of the test file that it detects."""
    (train, kind), (test, truth) = (
        [part[:20_000] for part in nsl_kdd(split)] for split in ("train", "test")
    )
    model = make_pipeline(evasion.encoder(), RandomForestClassifier(30, random_state=0))
    model.fit(train, kind != "normal")
    x, normal = test[(truth != "normal") & model.predict(test)][:rows], train[kind == "normal"]

    def ours(tries: int) -> np.ndarray:
        return evasion.blend(model, x, normal, tries).adversarial

    theirs = efforts("tries", partial(plain_blend, model, x, normal), tries)
    mine = efforts("tries", ours, tries, 2 * tries, 4 * tries)
    return Race("a plain loop", theirs, mine, partial(passing, model))


RACES: dict[str, Callable[[], Race]] = {
    "mimicry, spam filter": mimicry,
    "omission, spam filter": omission,
    "blend, NSL-KDD": blend,
}
