"""Word attacks against brute force, and the defender's tools against scikit-learn."""

from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.ensemble import IsolationForest
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from advml.domains import evasion

WEIGHTS = {"win": 4, "cash": 3, "now": 1, "the": 0, "soon": -1, "home": -2, "lunch": -3}
CHANGED = 'The attack changed: raise "evasion" in advml.revisions.REVISIONS.'


def score(messages):
    return np.array([sum(WEIGHTS[word] for word in set(m.split())) for m in messages])


FILTER = evasion.Detector(score, 0.5)
quick = settings(max_examples=30, derandomize=True, deadline=None, database=None)


@quick
@given(st.sets(st.sampled_from(list(WEIGHTS)), min_size=1))
def test_both_attacks_find_the_fewest_words(present):
    message, absent = " ".join(sorted(present)), sorted(WEIGHTS.keys() - present)
    added = [
        k
        for k in range(len(absent) + 1)
        for extra in combinations(absent, k)
        if score([" ".join([message, *extra])])[0] <= 0
    ]
    removed = [
        len(present) - k
        for k in range(1, len(present) + 1)
        for kept in combinations(present, k)
        if score([" ".join(kept)])[0] <= 0
    ]
    padded = evasion.mimicry(FILTER, [message], evasion.good_words(score, absent))
    shortened = evasion.omission(FILTER, [message], score)
    assert padded.cost[0] == min(added, default=np.inf)
    assert shortened.cost[0] == min(removed, default=np.inf)
    assert padded.adversarial[0].startswith(message)
    for found in (padded, shortened):
        assert np.array_equal(found.success, ~FILTER.predict(found.adversarial))


def test_golden_and_fixed_width_strings_are_not_cut_short():
    messages = np.array(["win", "win cash", "the"])
    found = evasion.mimicry(FILTER, messages, evasion.good_words(score, WEIGHTS)[:3])
    assert found.adversarial.tolist() == ["win lunch home", "win cash", "the"], CHANGED
    assert [found.rate(0), found.rate(1), found.rate()] == [1 / 3, 1 / 3, 2 / 3]
    assert repr(found) == "2 of 3 pass (1 at no cost); median cost of the rest, in words added: 2"


def test_empty_inputs():
    assert repr(evasion.mimicry(FILTER, [], ["home"])) == "0 of 0 pass"
    assert evasion.omission(FILTER, [""], score).cost.tolist() == [0]
    assert evasion.good_words(score, []) == []


def test_non_negative_fit_matches_scikit_learn_on_the_features_it_keeps():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(300, 4))
    y = x @ [2, 1, -2, 0.5] + rng.logistic(size=300) > 1
    ours = evasion.NonNegativeLogistic(alpha=2).fit(x, y)
    halved = np.full(len(y), 0.5)  # which doubles the penalty, in any version of scikit-learn
    theirs = LogisticRegression(tol=1e-8).fit(x[:, [0, 1, 3]], y, halved)
    assert ours.coef_[0] == pytest.approx(np.insert(theirs.coef_[0], 2, 0), abs=1e-3)
    assert ours.intercept_ == pytest.approx(theirs.intercept_, abs=1e-3)


def test_padding_beats_a_plain_pipeline_but_not_a_non_negative_one():
    texts, y = ["win cash", "cash prize", "home soon", "lunch soon", "at home"], [1, 1, 0, 0, 0]
    for last, beaten in [(LogisticRegression, True), (evasion.NonNegativeLogistic, False)]:
        model = make_pipeline(CountVectorizer(), last()).fit(10 * texts, 10 * y)
        found = evasion.mimicry(model, ["cash"], ["home", "soon", "lunch", "at"])
        assert found.cost[0] > 0
        assert found.success[0] == beaten


def test_an_outlier_detector_is_read_the_right_way_round():
    x = np.random.default_rng(0).normal(size=(100, 2))
    model = make_pipeline(StandardScaler(), IsolationForest(n_estimators=20, random_state=0)).fit(x)
    assert evasion.flagged(model, np.array([[0, 0], [9, 9]])).tolist() == [False, True]


@quick
@given(st.lists(st.integers(0, 30), min_size=10, max_size=60))
def test_the_threshold_is_the_lowest_that_keeps_the_promise(values):
    x = np.array(values)
    best = min(t for t in values if (x > t).sum() <= len(x) // 4)
    assert evasion.calibrate(lambda v: v, x, 0.25).threshold == best


def test_bad_input_is_refused():
    named = make_pipeline(CountVectorizer(), LogisticRegression()).fit(["aa", "bb"], ["x", "y"])
    with pytest.raises(ValueError, match="1 for an alarm"):
        evasion.mimicry(named, ["aa"], [])
    with pytest.raises(ValueError, match="one column of predict_proba"):
        evasion.good_words(named.predict_proba, ["aa"])
    with pytest.raises(ValueError, match="no NaN"):
        evasion.Detector(lambda v: v, 0).predict(np.array([np.nan]))
    with pytest.raises(TypeError, match="single string in a list"):
        evasion.mimicry(FILTER, "win", ["home"])
    with pytest.raises(ValueError, match="too many"):
        evasion.omission(FILTER, ["win"], score, most=10**9)
    with pytest.raises(ValueError, match="at least 100"):
        evasion.calibrate(np.abs, np.zeros(50))
    with pytest.raises(ValueError, match="is a fraction"):
        evasion.calibrate(np.abs, np.zeros(50), 5)
    with pytest.raises(ValueError, match="both labels"):
        evasion.NonNegativeLogistic().fit(np.eye(2), [-1, 1])


def test_omission_scores_the_words_of_several_messages_in_one_call(monkeypatch):
    def counted(messages):
        sizes.append(len(messages))
        return score(messages)

    sizes, messages = [], ["the win soon", "", "now cash the cash home", "soon now win cash"]
    monkeypatch.setattr("advml.domains.evasion.words.SCORED_AT_ONCE", 5)
    found = evasion.omission(FILTER, messages, counted)
    assert found.adversarial.tolist() == ["the soon", "", "now the home", "soon now"]
    assert sizes == [5, 5, 1]
