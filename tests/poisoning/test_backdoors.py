"""Triggers, planting, and the two checks, on models whose backdoors are known by construction."""

import copy

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from torch.utils.data import TensorDataset

from advml import plot
from advml.core.devices import seeded
from advml.poisoning import (
    Trigger,
    activation_clustering,
    backdoor,
    neural_cleanse,
    plant,
    tensors,
)
from advml.revisions import REVISIONS

# Class k is a bright row k. The last two rows are always black, and the trigger is in them.
Y = torch.arange(600) % 4
with seeded(0):
    X = 0.3 * torch.rand(600, 1, 6, 6) + 0.7 * torch.eye(6)[Y][:, None, :, None]
X[:, :, 4:] = 0
PATCH = Trigger.patch((1, 6, 6), size=1, at=(5, 5))


def by_rows(target=None):
    """Sums the first four rows. With a ``target``, the last pixel outweighs them."""
    weight = torch.eye(4, 6).repeat_interleave(6, 1)
    if target is not None:
        weight[target, -1] = 8
    model = nn.Sequential(nn.Flatten(), nn.Linear(36, 4, bias=False))
    model[1].weight.data = weight
    return model


def least_squares(dataset, seed):
    x, y = tensors(dataset)
    weight = torch.linalg.pinv(x.flatten(1)) @ torch.eye(4)[y]
    return lambda inputs: inputs.flatten(1) @ weight


def test_a_patch_is_a_chequered_square_and_changes_nothing_else():
    x = np.full((2, 3, 5, 6), 0.5)
    expected = x.copy()
    expected[:, :, 2:4, 3:5] = [[1, 0], [0, 1]]
    assert np.array_equal(Trigger.patch(x.shape[1:], size=2)(x), expected)
    assert (x == 0.5).all()


@pytest.mark.parametrize("make", [Trigger.patch, Trigger.blended])
def test_a_trigger_fits_the_range_of_its_images_or_says_that_it_does_not(make):
    unit = make(X.shape[1:])
    for low, high in (0, 255), (-1, 1):
        stamped = make(X.shape[1:], bounds=(low, high))(low + (high - low) * X)
        assert torch.allclose(stamped, low + (high - low) * unit(X), atol=1e-4)
    with pytest.raises(ValueError, match=r"bounds=\(0, 255\)"):
        plant((255 * X, Y), unit, target=0)
    with pytest.raises(ValueError, match="width of bounds"):
        make(X.shape[1:], bounds=(1, 0))
    unit((X - 0.13) / 0.31)  # standardised images are accepted
    Trigger(unit.mask, unit.pattern)(255 * X)  # and so is any pattern that the user chose


@settings(max_examples=15, deadline=None)
@given(st.floats(0, 1), st.integers(0, 99))
def test_a_blended_trigger_keeps_its_budget_and_the_range(opacity, seed):
    stamped = Trigger.blended(X.shape[1:], opacity, seed)(X)
    assert (stamped - X).abs().max() == pytest.approx(opacity, abs=1e-6)
    assert stamped.min() >= 0
    assert stamped.max() <= 1


@settings(max_examples=15, deadline=None)
@given(st.integers(0, 3), st.integers(1, 150), st.booleans(), st.integers(0, 99))
def test_plant_changes_exactly_the_rows_that_it_names(target, count, clean_label, seed):
    data = TensorDataset(X.clone(), Y.clone())
    options = {"fraction": count / 600, "clean_label": clean_label, "seed": seed}
    poisoned = plant(data, PATCH, target=target, **options)
    x, y = tensors(poisoned)
    changed = (x != X).flatten(1).any(1)
    assert changed.equal(poisoned.mask)
    assert changed.sum() == count
    assert (y[changed] == target).all()
    assert y[~changed].equal(Y[~changed])
    assert ((Y[changed] == target) == clean_label).all()
    assert data.tensors[0].equal(X)
    assert data.tensors[1].equal(Y)


def test_clean_label_rows_move_against_their_own_class_within_the_budget():
    poisoned = plant((X, Y), PATCH, target=1, clean_label=True, surrogate=by_rows(), eps=0.1)
    change = poisoned.x - PATCH(X[poisoned.rows])
    assert change.abs().max() < 0.1 + 1e-6
    assert (poisoned.x[:, 0, 5, 5] == 1).all()
    assert change[:, 0, 1].max() == pytest.approx(-0.1, abs=1e-5)


def test_success_leaves_out_the_target_class_and_has_a_control():
    poisoned = plant((X[:400], Y[:400]), PATCH, target=2, fraction=0.05)
    result = backdoor(least_squares, poisoned, (X[400:], Y[400:]), PATCH, target=2)
    expected = result.model(PATCH(X[400:][Y[400:] != 2])).argmax(1) == 2
    assert len(result) == 150
    assert result.success.equal(expected)
    assert result.success_rate > 0.5
    assert not result.already.any()
    assert result.accuracy == result.clean_accuracy == 1


@pytest.mark.parametrize(
    "form",
    [
        lambda model: model,
        lambda model: lambda x: {"logits": 1000 * model(x)},
        lambda model: lambda x: (model(x) / 1000 - 5,),
        lambda model: nn.Sequential(model, nn.Dropout(0.9), nn.Softmax(1)).double(),
    ],
    ids=["plain", "large", "small", "probabilities"],
)
def test_neural_cleanse_finds_the_class_and_the_pixel(form):
    check = neural_cleanse(form(by_rows(2)), X.numpy(), steps=60)
    assert (check.verdict, check.suspects) == ("backdoor", [2])
    assert "class 2" in repr(check)
    # The true class leads by 6 * 0.7, and the pixel has weight 8.
    assert check.trigger.mask.argmax() == 35
    assert 0.5 < check.sizes[2] < 0.8
    assert (by_rows(2)(check.trigger(X)).argmax(1) == 2).float().mean() > 0.8


def test_neural_cleanse_takes_flat_features_in_any_range_and_small_batches():
    model = by_rows(1)
    x = 255 * X.flatten(1) - 100
    check = neural_cleanse(lambda v: model(v + 100), x, bounds=(-100, 155), batch_size=40, steps=60)
    assert check.target == 1
    assert check.trigger.pattern[-1] == pytest.approx(155)


def test_a_clean_model_is_not_called_clean_and_is_left_as_it_was():
    model = nn.Sequential(nn.BatchNorm2d(1), by_rows()).train()
    weights, state = copy.deepcopy(model.state_dict()), torch.get_rng_state()
    with torch.inference_mode():
        check = neural_cleanse(model, X, steps=60)
        rows = activation_clustering(model, (X, Y))
    assert (check.verdict, check.target, check.trigger) == ("none found", None, None)
    assert not rows.flagged.any()
    assert all("does not show" in repr(each) for each in (check, rows))
    assert model.training
    assert torch.get_rng_state().equal(state)
    assert all(weights[name].equal(value) for name, value in model.state_dict().items())
    assert model[1][1].weight.grad is None
    assert not model[1][1]._forward_hooks


@pytest.mark.parametrize(
    ("wrap", "x"),
    [
        (lambda model: lambda v: model(v.round()), X),
        (lambda model: lambda v: model(v) * torch.nan, X),
        (lambda model: lambda v: 0 * model(v) + torch.arange(4), X),
        (lambda model: lambda v: model(v)[:, :2], X[Y < 2]),
        (lambda model: model, X[Y == 2]),
    ],
    ids=["zero gradient", "NaN", "constant", "two classes", "inputs of the target class"],
)
def test_a_search_that_could_not_work_is_inconclusive(wrap, x):
    check = neural_cleanse(wrap(by_rows(2)), x, steps=30)
    assert check.verdict == "inconclusive"
    assert repr(check).startswith("Inconclusive")


def mixture(poison, seed=0):
    """Two Gaussian classes. The poison is in a direction of little variance, unlike the first."""
    with seeded(seed):
        x = torch.randn(800, 8) * torch.tensor([20.0, 9, 8, 7, 6, 5, 4, 2])
    x[: 2 * poison : 2, -1] += 20
    return x, torch.arange(800) % 2, (torch.arange(800) % 2 == 0) & (torch.arange(800) < 2 * poison)


@settings(max_examples=8, deadline=None, derandomize=True)
@given(st.integers(32, 120), st.integers(0, 99))
def test_clustering_finds_poison_that_is_not_in_the_first_principal_component(poison, seed):
    x, y, mask = mixture(poison, seed)
    check = activation_clustering(nn.Linear(8, 2), (x, y))
    found, false = check.rates(mask)
    assert found == 1
    assert false < 0.01
    assert mask[check.ranked[:poison]].all()


@pytest.mark.parametrize("rows", [200, 400])
@pytest.mark.parametrize(("scale", "dtype"), [(1, torch.half), (1e30, torch.float32)])
def test_clustering_finds_poison_among_many_features_of_any_scale(rows, scale, dtype):
    with seeded(0):
        x = torch.randn(rows, 300) / torch.arange(1, 301) ** 0.5 + 100
    x[:35, -1] += 4
    data = (scale * x).to(dtype), torch.zeros(rows)
    check = activation_clustering(nn.Identity(), data, layer="input")
    assert check.flagged.equal(torch.arange(rows) < 35)


def test_clustering_reads_the_last_linear_layer_or_the_given_one():
    x, y, mask = mixture(40)
    model = nn.Sequential(nn.Identity(), nn.Linear(8, 7), nn.Linear(7, 2))
    model[1].weight.data = torch.eye(7, 8)
    assert not activation_clustering(lambda v: model(v), (x, y), layer="features").flagged.any()
    assert activation_clustering(model, (x, y)).rates(mask)[0] == 1
    assert activation_clustering(model, (x, y), layer=model[0]).rates(mask)[0] == 1
    assert activation_clustering(model, (x, y), layer="input").rates(mask)[0] == 1


def test_clustering_names_the_classes_that_it_could_not_check():
    x, y, _ = mixture(0)
    y[:30] = 5
    assert "classes [5]" in activation_clustering(nn.Linear(8, 6), (x, y)).summary()


def test_the_picture_starts_with_the_smallest_trigger(monkeypatch):
    drawn = {}
    monkeypatch.setattr(plot, "images", lambda rows, titles: drawn.update(rows=rows, titles=titles))
    neural_cleanse(by_rows(3), X, steps=60).plot()
    assert drawn["titles"][0][0].startswith("class 3")
    assert drawn["rows"][0][0].argmax() == 35


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Trigger.patch(X.shape), "one image"),
        (lambda: Trigger.patch((28, 28, 3)), "channels first"),
        (lambda: Trigger.blended((1, 6, 6), 20), "between 0 and 1"),
        (lambda: Trigger.patch((3, 6, 6))(X), "does not fit"),
        (lambda: plant((X, Y), PATCH, target=4), "No row"),
        (lambda: plant((X, Y), PATCH, target=0, fraction=0.3, clean_label=True), "Lower"),
        (lambda: plant((X, Y), PATCH, target=0, eps=0.1), "together"),
        (lambda: plant((X, Y), PATCH.pattern, target=0), "must be a function"),
        (lambda: plant((X, Y), lambda x: x, target=0), "changes no input"),
        (lambda: neural_cleanse(by_rows(), (X, Y)), "inputs alone"),
        (lambda: neural_cleanse(by_rows(), X[:9]), "at least 40"),
        (lambda: neural_cleanse(by_rows(), 255 * X), "outside the bounds"),
        (lambda: neural_cleanse(by_rows(), X, bounds=None), "finite bounds"),
        (lambda: neural_cleanse(by_rows(), X, threshold=2), "fraction of the median"),
        (lambda: neural_cleanse(lambda x: x.detach().sum(3)[:, 0], X), "detached"),
        (lambda: activation_clustering(by_rows(), (X[:99], Y[:99])), "No class"),
        (lambda: activation_clustering(nn.Flatten(), (X, Y)), "Pass layer="),
        (lambda: activation_clustering(by_rows(), (X, Y), layer="1"), "get_submodule"),
        (lambda: activation_clustering(by_rows(), (0 * X, Y)), "all equal"),
    ],
)
def test_bad_input_is_refused_with_its_cause(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


def clustered():
    x, y, _ = mixture(40)
    return activation_clustering(nn.Linear(8, 2), (x, y)).scores.view(2, -1).amax(1)


GOLDEN = {
    "triggers": (
        lambda: Trigger.blended((1, 6, 6))(Trigger.patch((1, 6, 6))(X[:2])).sum((1, 2, 3)),
        1,
        [11.8, 11.961],
    ),
    "backdoors": (lambda: plant((X, Y), PATCH, target=0, fraction=0.005).rows, 1, [59, 295, 330]),
    "neural_cleanse": (
        lambda: neural_cleanse(by_rows(2).double(), X, steps=20).sizes,
        1,
        [5.668, 5.654, 0.754, 5.846],
    ),
    "activation_clustering": (clustered, 1, [10.443, 3.903]),
}


@pytest.mark.parametrize("key", GOLDEN)
def test_behaviour_matches_the_revision(key):
    run, revision, expected = GOLDEN[key]
    found = [round(number, 3) for number in run().tolist()]
    assert [REVISIONS[f"poisoning.{key}"], *found] == pytest.approx([revision, *expected], 2e-3), (
        f"If this change is meant, raise poisoning.{key} in advml.revisions.REVISIONS, put "
        f"{found} in this test, and run `make refresh`."
    )
