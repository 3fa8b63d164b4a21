"""Smoothing, mostly on linear models: their smoothed boundary is their own, so radii are exact."""

import math
import random

import numpy as np
import pytest
import torch
from scipy import stats
from torch import nn

import advml
from advml.core.accelerate import rewriting
from advml.defences import smoothing
from advml.defences.smoothing import ABSTAIN
from advml.defences.voting import sampling
from advml.revisions import REVISIONS

NORMAL = torch.tensor([0.6, -0.8, 0.0], dtype=torch.float64)


def plane(x):
    score = 4 * (x @ NORMAL.to(x))
    return torch.stack([-score, score], 1)


def at(*distances):
    """Points at these signed distances from the plane."""
    return torch.tensor(distances, dtype=torch.float64)[:, None] * NORMAL


def test_the_radius_of_a_linear_model_is_just_under_its_distance_to_the_boundary():
    distances = torch.tensor([-0.9, -0.3, 0.1, 0.5])
    found = smoothing.certify(plane, at(*distances), sigma=0.5, samples=100_000, seed=0)
    assert found.prediction.tolist() == [0, 0, 1, 1]
    assert (found.radius < distances.abs()).all()
    assert (found.radius > distances.abs() - 0.025).all()


def test_a_unanimous_vote_gives_the_largest_radius_that_the_samples_allow():
    found = smoothing.certify(plane, at(50), sigma=0.5, samples=1000, seed=0)
    assert float(found.radius) == pytest.approx(0.5 * stats.norm.ppf(0.001 ** (1 / 1000)))


def test_certificates_are_false_as_often_as_theory_says_and_less_often_than_alpha():
    x = at(0.5).expand(4000, -1)
    found = smoothing.certify(plane, x, sigma=0.5, samples=100, selection=30, alpha=0.2, seed=0)
    rate = float((found.radius > 0.5).double().mean())
    p = stats.norm.cdf(1)
    expected = stats.binom.sf(stats.binom.isf(0.2, 100, p), 100, p)
    assert 0.1 < expected <= 0.2
    assert rate == pytest.approx(expected, abs=0.02)


def test_the_class_is_chosen_with_other_noise_than_bounds_it():
    # On the boundary every certificate is false. Choosing with the same votes would double them.
    x = at(0).expand(4000, -1)
    found = smoothing.certify(plane, x, sigma=1, samples=100, selection=100, alpha=0.2, seed=0)
    assert 0.15 < (found.prediction != ABSTAIN).double().mean() < 0.21
    assert (found.radius[found.prediction == ABSTAIN] == 0).all()


def test_prediction_abstains_on_a_tie_and_answers_otherwise():
    assert smoothing.predict(plane, at(-0.3, 0, 0.3), sigma=1, seed=0).tolist() == [0, ABSTAIN, 1]
    tied = smoothing.predict(plane, at(0).expand(4000, -1), sigma=1, samples=100, alpha=0.2, seed=0)
    assert 0.15 < (tied != ABSTAIN).double().mean() < 0.215


def test_a_plurality_is_enough_to_predict_but_not_to_certify():
    def sectors(x):  # class 0 wins 40% of the time, and four others 15% each
        edges = torch.tensor([0.4, 0.55, 0.7, 0.85])
        return torch.eye(5)[torch.bucketize(torch.special.ndtr(x[:, 0]), edges)]

    x = torch.zeros(1, 1)
    assert smoothing.predict(sectors, x, sigma=1, seed=0).tolist() == [0]
    assert smoothing.certify(sectors, x, sigma=1, seed=0).prediction.tolist() == [ABSTAIN]


def test_certified_accuracy_counts_abstentions_and_confident_mistakes_as_wrong():
    found = smoothing.certify(plane, at(1, 0.3, 0, -1), sigma=0.5, seed=0)
    assert [found.accuracy([1] * 4, radius) for radius in (0, 0.5, 2)] == [0.5, 0.25, 0]
    assert "3 of 4" in repr(found)


def test_no_pass_is_larger_than_the_batch_and_every_copy_is_counted():
    sizes = []

    def watched(x):
        sizes.append(len(x))
        return plane(x)

    found = smoothing.certify(watched, at(9, -9, 9), sigma=1, samples=53, selection=4, batch_size=7)
    assert max(sizes) == 7
    assert found.prediction.tolist() == [1, 0, 1]
    assert found.probability.tolist() == pytest.approx([0.001 ** (1 / 53)] * 3)


@pytest.mark.parametrize(
    "model",
    [
        lambda x: plane(x).softmax(1),
        lambda x: {"logits": plane(x)},
        lambda x: plane(x)[:, 1],
        lambda x: plane(x).numpy(),
    ],
)
def test_outputs_may_come_in_other_forms(model):
    x = at(-0.4, 0.7)
    expected = smoothing.certify(plane, x, sigma=0.5, samples=200, seed=0)
    found = smoothing.certify(model, x.numpy(), sigma=0.5, samples=200, seed=0)
    assert torch.equal(found.radius, expected.radius)
    assert found.prediction.tolist() == [0, 1]


def test_an_empty_batch_gives_empty_results():
    assert smoothing.predict(plane, at(), sigma=1).shape == (0,)
    assert smoothing.certify(plane, at(), sigma=1).radius.shape == (0,)


def test_a_seed_repeats_and_the_model_and_random_state_are_left_alone():
    model = nn.Sequential(nn.Linear(3, 8), nn.BatchNorm1d(8), nn.Dropout(), nn.Linear(8, 2))
    x, state = at(0.1, 2).float(), torch.get_rng_state()
    first, again, other = (
        smoothing.certify(model, x, sigma=3, samples=500, seed=seed).probability
        for seed in (0, 0, 1)
    )
    assert torch.equal(first, again)
    assert not torch.equal(first, other)
    assert torch.equal(state, torch.get_rng_state())
    assert model[1].training
    assert model[1].num_batches_tracked == 0


@pytest.mark.parametrize("function", [smoothing.predict, smoothing.certify])
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"sigma": 0}, "sigma must be above zero"),
        ({"alpha": 0.999}, "pass alpha=0.001"),
        ({"samples": 9}, "even a unanimous vote"),
        ({"samples": 10**9}, "at most 10,000,000"),
        ({"x": at(math.nan)}, "contains NaN"),
        ({"x": np.zeros((1, 3), np.uint8)}, "floating-point"),
        ({"model": lambda x: x.log()}, "returned NaN"),
        ({"model": lambda x: x.argmax(1)}, "looks like a label"),
    ],
)
def test_bad_input_is_refused(function, change, message):
    with pytest.raises(ValueError, match=message):
        function(**{"model": plane, "x": at(0.1), "sigma": 1, "seed": 0} | change)


def test_the_attack_fails_inside_the_certified_radius_and_succeeds_not_far_outside():
    x = at(*np.linspace(0.3, 0.9, 20))
    found = smoothing.certify(plane, x, sigma=0.5, seed=0)
    common = {"sigma": 0.5, "bounds": None, "samples": 4000, "seed": 0}
    inside, outside = (
        smoothing.attack(plane, x, found.prediction, eps=share * found.radius, **common)
        for share in (1, 1.5)
    )
    assert not inside.success.any()
    assert (inside.after == ABSTAIN).any()  # it got close, and that is not called a success
    assert outside.success.all()
    assert not outside.already.any()
    assert ((outside.adversarial - x).norm(dim=1) <= 1.5 * found.radius + 1e-9).all()


def test_the_attack_is_aimed_at_the_vote_and_judged_by_it():
    def dented(x):  # wrong, with a misleading slope, in a region too small to sway the vote
        return torch.where((x - at(1)).norm(dim=1, keepdim=True) < 0.05, -plane(x), plane(x))

    common = {"sigma": 0.5, "bounds": None, "seed": 0}
    result = smoothing.attack(dented, at(1, 1), [1, 1], eps=[0.01, 1.3], **common)
    assert result.before.tolist() == [1, 1]
    assert result.success.tolist() == [False, True]
    aimed = smoothing.attack(plane, at(1, -1), [1, 0], eps=1.3, target=0, **common)
    assert aimed.success.tolist() == [True, False]
    assert aimed.success_rate == 1


def test_behaviour_matches_the_revision():
    def curved(x):
        return torch.stack([x[:, 0].sin(), x[:, 1] * x[:, 2], 0.2 - x[:, 2]], 1)

    x = at(1.2, -1.5)
    found = smoothing.certify(curved, x, sigma=0.4, samples=300, seed=0)
    result = smoothing.attack(curved, x, found.prediction, sigma=0.4, eps=1, bounds=None, seed=0)
    numbers = [REVISIONS["smoothing"], *found.radius.tolist(), *result.perturbation[:, 0].tolist()]
    assert numbers == pytest.approx([2, 0.265614, 0.036743, -0.632862, 0.057687], abs=1e-6), (
        'If the change is meant, raise "smoothing" in advml.revisions.REVISIONS, put the new '
        "numbers here, and run `make refresh`."
    )


def test_the_attack_says_when_it_has_forced_an_abstention():
    result = smoothing.attack(plane, at(1), [1], eps=1, sigma=0.5, bounds=None, seed=0)
    assert result.after.tolist() == [ABSTAIN]
    assert "On 1 the classifier abstains" in result.summary()


@pytest.mark.parametrize("source", ["torch", "hidden"])
def test_one_coin_for_each_call_earns_no_certificate(source):
    for seed in range(10):
        draw = random.Random(seed).random if source == "hidden" else lambda: torch.rand(())

        def tossing(x, draw=draw):
            return torch.eye(2)[int(draw() < 0.5)].expand(len(x), -1)

        found = smoothing.certify(tossing, torch.zeros(1, 3), sigma=0.5, samples=200, seed=seed)
        assert found.prediction.tolist() == [smoothing.ABSTAIN]


@pytest.mark.parametrize("vote", [smoothing.certify, smoothing.predict])
def test_batch_statistics_are_refused_and_the_cure_works(vote):
    def centred(x):
        return x - x.mean(0) / 2

    x = torch.tensor([[4.0, 0], [40, 0]])
    with pytest.raises(ValueError, match=r"not independent.*batch_size=1"):
        vote(centred, x, sigma=0.5, samples=100)
    found = vote(centred, x, sigma=0.5, samples=100, batch_size=1)
    assert getattr(found, "prediction", found).tolist() == [0, 0]


def test_the_quicker_form_casts_the_same_votes_and_a_wrong_one_is_dropped(monkeypatch):
    model, x = advml.models.load("cifar_noisy"), advml.data.cifar10(2)[0][1:]
    settings = {"sigma": 0.25, "samples": 40, "selection": 30, "seed": 0}
    real = smoothing.certify(model, x, **settings, fast=False)
    assert real.radius > 0
    assert torch.equal(smoothing.certify(model, x, **settings).probability, real.probability)

    calls = []

    def wrong(self, x):
        calls.append(len(x))
        return model(x).roll(1, 1)

    monkeypatch.setattr(rewriting.Rewritten, "__call__", wrong)
    assert smoothing.certify(model, x, **settings).prediction == real.prediction
    assert calls == [30]


def test_a_clear_vote_ends_early_and_a_close_one_has_the_power_of_the_whole_vote():
    seen = []

    def watched(x):
        seen.append(len(x))
        return plane(x)

    assert smoothing.predict(watched, at(9, -9).repeat(50, 1), sigma=1).tolist() == [1, 0] * 50
    assert sum(seen) < 100 * 50
    found = smoothing.predict(plane, at(0.25).expand(2000, -1), sigma=1, samples=300, seed=0)
    power = stats.binom.sf(stats.binom.isf(0.001 / 2, 300, 0.5), 300, stats.norm.cdf(0.25))
    assert 0.3 < power < 0.7
    assert float((found == 1).double().mean()) == pytest.approx(power, abs=0.03)


@pytest.mark.parametrize("samples", [11, 39, 40, 1000, 10**6])
def test_the_levels_of_the_tests_in_a_vote_sum_to_alpha(samples):
    tests = smoothing._tests(samples, 0.001)
    assert sorted(tests) == list(tests)
    assert max(tests) == samples
    assert sum(tests.values()) == pytest.approx(0.001, rel=1e-9)


def test_early_votes_are_discarded_if_the_quicker_form_fails_a_later_check():
    with sampling(plane, at(-9, 0), 1, 0, 100, False) as sampler:
        sampler.quick, sampler.until_check = lambda x: -plane(x), 1  # one batch goes unchecked
        found = smoothing._sequential_vote(sampler, sampler.x, {20: 1e-5, 100: 1e-3})
    assert found.tolist() == [0, ABSTAIN]


@pytest.mark.parametrize("draws", [1, 3, 4])
def test_the_attack_takes_any_number_of_draws(draws):
    found = smoothing.attack(plane, at(1, -1), [1, 0], sigma=0.5, eps=2, draws=draws, bounds=None)
    assert torch.allclose(found.adversarial, at(-1, 1))
