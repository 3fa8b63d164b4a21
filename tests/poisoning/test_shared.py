"""Poisoned views of a training set, retraining, and the result of a check."""

from collections import namedtuple

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from torch.utils.data import DataLoader, Dataset, TensorDataset

from advml import plot
from advml.poisoning import (
    DataCheck,
    Poisoned,
    Trigger,
    backdoor,
    centroid_check,
    neighbour_check,
    retrain,
    tensors,
)

X, Y = torch.linspace(0, 1, 12).view(6, 2), torch.tensor([0, 0, 0, 1, 1, 1])
Item = namedtuple("Item", "image label")
FORMS = {
    "int": lambda x, y: (x, int(y)),
    "numpy": lambda x, y: [x.double().numpy(), np.int32(y)],
    "column": lambda x, y: (x, y.float()[None], "name"),
    "dict": lambda x, y: {"id": 7, "pixel_values": x, "labels": int(y)},
    "named": Item,
}


class Items(Dataset):
    def __init__(self, form):
        self.form = form

    def __len__(self):
        return len(X)

    def __getitem__(self, index):
        return self.form(X[index], Y[index])


def nearest_neighbour(dataset, seed):
    x, y = tensors(dataset)
    return lambda inputs: torch.eye(2)[y[torch.cdist(inputs, x).argmin(1)]]


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_poisoned_rows_have_the_form_of_the_others(form):
    poisoned = Poisoned(Items(form), [6, 1], -X[:2], 1)
    x, y = X.tolist(), Y.tolist()
    x, y = [x[0], (-X[1]).tolist(), *x[2:], (-X[0]).tolist()], [0, 1, *y[2:], 1]
    expected = [form(torch.tensor(a), torch.tensor(b)) for a, b in zip(x, y, strict=True)]
    assert repr(list(poisoned)) == repr(expected)
    assert [part.tolist() for part in tensors(poisoned)] == [x, y]


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.lists(st.integers(0, 5), unique=True, min_size=1), st.integers(0, 3))
def test_the_mask_marks_what_differs_and_the_original_is_kept(changed, added):
    original = TensorDataset(X.clone(), Y.clone())
    rows = [*range(6, 6 + added), *changed]
    poisoned = Poisoned(original, rows, torch.full((len(rows), 2), -1.0), 1)
    x, _ = next(iter(DataLoader(poisoned, 20)))
    assert torch.equal(poisoned.mask, x[:, 0] == -1)
    assert torch.equal(tensors(poisoned)[0], x)
    assert all(map(torch.equal, original.tensors, (X, Y)))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tensors(X), "in brackets"),
        (lambda: tensors(DataLoader(Items(Item))), "loader.dataset"),
        (lambda: tensors((X, 2 * Y - 1)), "y > 0"),
        (lambda: tensors((X, torch.eye(2)[Y])), "argmax"),
        (lambda: tensors((X, list("aaabbb"))), "class numbers"),
        (lambda: tensors((X / 0, Y)), "NaN"),
        (lambda: tensors((X[:0], Y[:0])), "empty"),
        (lambda: tensors(TensorDataset(X)), "no labels"),
        (lambda: Poisoned((X, Y), [1, 1], X[:2], 0), "distinct"),
        (lambda: Poisoned((X, Y), [7], X[:1], 0), "no gap"),
        (lambda: Poisoned((X, Y), [True, False], X[:2], 0), "nonzero"),
        (lambda: Poisoned((X, Y), [1], X[0], 0), "one input of shape"),
    ],
)
def test_bad_data_is_refused(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


def test_tensors_are_copies_unless_asked_and_the_checks_leave_their_data_alone():
    x, y = torch.rand(20, 3), torch.arange(20) % 2
    data, before = TensorDataset(x, y), x.clone()
    assert tensors(data, copy=False)[0].data_ptr() == x.data_ptr()
    for form in data, (x, y), Poisoned(data, [0], x[1:2], 0):
        tensors(form)[0].zero_()
        centroid_check(form), neighbour_check(form)
    assert x.equal(before)


def test_success_is_judged_on_a_new_model_beside_a_control():
    poisoned = Poisoned((X, Y), [0], X[:1], 1)
    result = retrain(nearest_neighbour, poisoned, (X, Y))
    assert result.success.tolist() == [True] + 5 * [False]
    assert (result.accuracy, result.clean_accuracy) == (5 / 6, 1)
    aimed = retrain(nearest_neighbour, poisoned, (X, Y), targets=(X[[0, 1, 5]], [1, 1, 1]))
    assert (aimed.success.tolist(), aimed.already.tolist()) == ([1, 0, 1], [0, 0, 1])
    assert "does not show that training is safe" in aimed.summary()


def test_training_is_seeded_and_leaves_the_random_state():
    before, poisoned = torch.get_rng_state(), Poisoned.adding((X, Y), X, Y)
    with torch.inference_mode():
        result = retrain(lambda dataset, seed: nn.Linear(2, 2), poisoned, (X, Y))
    assert torch.equal(result.model.weight, result.clean_model.weight)
    assert torch.equal(torch.get_rng_state(), before)


def test_a_training_function_must_return_a_new_model():
    model, poisoned = nn.Linear(2, 2), Poisoned.adding((X, Y), X, Y)
    refused = {"deepcopy": lambda *_: model, "must return": lambda *_: None, "a function": model}
    for message, train in refused.items():
        with pytest.raises((TypeError, ValueError), match=message):
            retrain(train, poisoned, (X, Y))


def test_a_check_ranks_rows_and_never_calls_them_clean(monkeypatch):
    scores, drawn = torch.tensor([0.0, 5, 1, 4, 2, 3]), []
    monkeypatch.setattr(plot, "images", lambda rows, titles: drawn.extend([*rows, *titles]))
    images = TensorDataset(X.view(6, 1, 1, 2), Y)
    check = DataCheck("Test", images, scores, scores > 3, "It misses some.")
    assert check.ranked.tolist() == [1, 3, 5, 4, 2, 0]
    assert check.kept.indices == [0, 2, 4, 5]
    assert check.rates(scores > 4) == (1, 0.2)
    check.plot(2)
    assert torch.equal(drawn[0].flatten(1), X[[1, 3]])
    assert drawn[1] == ["#1\nlabel 0", "#3\nlabel 1"]
    silent = DataCheck("Test", images, scores, scores > 9, "It misses some.").summary()
    assert "does not show that the data is clean. It misses some." in silent


def test_rates_take_a_mask_of_any_type_and_refuse_indices():
    check = DataCheck("Test", (X, Y), Y.float(), Y == 1, "")
    assert check.rates(Y) == check.rates(Y.numpy()) == check.rates(Y.bool().tolist()) == (1, 0)
    with pytest.raises(ValueError, match="not the indices"):
        check.rates(torch.tensor([3, 4, 5]))


def test_training_that_ignores_its_data_set_is_named():
    poisoned, advice = Poisoned((X, Y), [0], X[:1], 1), "dataset that it is given"
    ignored = retrain(lambda _, seed: nearest_neighbour((X, Y), seed), poisoned, (X, Y))
    assert advice in ignored.summary()
    assert advice not in retrain(nearest_neighbour, poisoned, (X, Y)).summary()


def test_a_trigger_takes_arrays_and_a_backdoor_needs_the_planted_target():
    trigger = Trigger(np.array([1, 0]), np.array([5.0, 5.0]))
    assert trigger(X[:1]).tolist() == [[5, X[0, 1]]]
    with pytest.raises(ValueError, match="target that plant was given"):
        backdoor(nearest_neighbour, Poisoned((X, Y), [0], X[:1], 1), (X, Y), trigger, target=0)
