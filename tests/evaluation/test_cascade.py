"""The figures that evaluate reports, and the inputs that it accepts and refuses."""

import math
from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

import advml
from advml.evaluation import stages


def assert_true(report, model, x, y, eps, p=math.inf):
    """Everything that the report says holds, judged from outside."""
    adversarial = report.adversarial
    assert (adversarial.shape, adversarial.dtype) == (x.shape, x.dtype)
    assert ((adversarial >= 0) & (adversarial <= 1)).all()
    size = (adversarial.double() - x.double()).flatten(1).norm(p=p, dim=1)
    assert (size <= eps * (1 + 1e-5)).all()
    after = model(adversarial.float()).argmax(1)
    assert torch.equal(report.after, after)
    assert torch.equal(report.robust, after == y)
    assert torch.allclose(report.distance.double(), size.where(after != y, math.inf), rtol=1e-4)
    assert sum(report.stages.values()) == report.fooled.sum() == (report.stage >= 0).sum()


def linear(seed, count, p):
    """A linear model, inputs, and each one's exact distance to the boundary."""
    generator = torch.Generator().manual_seed(seed)
    w, x = (torch.randn(n, 10, generator=generator).double() for n in (5, count))
    z = x @ w.T
    top, y = z.max(1)
    exact = (top[:, None] - z) / (w[y][:, None] - w).norm(p=1 if p == "linf" else 2, dim=2)
    return (lambda v: v @ w.T), x, y, exact.nan_to_num(math.inf).amin(1)


@pytest.mark.parametrize("norm", ["linf", "l2"])
def test_a_linear_model_has_its_exact_robust_accuracy(norm):
    model, x, y, exact = linear(0, 40, norm)
    eps = float(exact.sort().values[19:21].mean())
    report = advml.evaluate(model, x, y, eps=eps, norm=norm, bounds=None)
    assert torch.equal(report.robust, exact > eps)
    assert (report.clean_accuracy, report.robust_accuracy, report.warnings) == (1, 0.5, [])
    excess = (report.distance - exact)[report.fooled] / eps
    assert excess.min() >= 0
    assert excess.median() < 0.03
    assert report.accuracy_at([0, eps]).tolist() == [1, 0.5]
    assert report.interval == pytest.approx((0.352, 0.648), abs=1e-3)
    assert not report.broken
    assert not report.inconclusive
    assert "upper bound" in report.summary()
    with pytest.raises(ValueError, match="evaluate again"):
        report.accuracy_at(2 * eps)


@settings(max_examples=6, deadline=None, derandomize=True, database=None)
@given(st.integers(0, 999), st.integers(1, 9), st.sampled_from(["linf", "l2"]))
def test_every_example_that_exists_with_room_to_spare_is_found(seed, count, norm):
    model, x, y, exact = linear(seed, count, norm)
    report = advml.evaluate(model, x, y, eps=1.05 * exact, norm=norm, bounds=None)
    assert (model(report.adversarial).argmax(1) != y).all()
    assert ((exact <= report.distance) & (report.distance <= 1.05 * exact)).all()


@pytest.mark.usefixtures("brief")
@pytest.mark.parametrize(("norm", "eps"), [("linf", 0.1), ("l2", 0.9)])
def test_examples_on_the_grid_with_some_survivors(model, x, y, norm, eps):
    y[0] = 1
    eps = eps * torch.linspace(0, 2, len(x))
    eps[1] = 0
    report = advml.evaluate(model, x, y, eps=eps, norm=norm, levels=256)
    assert_true(report, model, x, y, eps, float(norm[1:]))
    assert torch.equal((report.adversarial * 255).round() / 255, report.adversarial)
    assert report.distance[0] == 0
    assert report.robust[1:3].all()
    assert report.fooled[-1]
    assert report.warnings == []


HEADS = {
    "large": lambda z: 1000 * z,
    "small": lambda z: z / 1000,
    "negative": lambda z: z - 200,
    "softmax": lambda z: z.softmax(1),
    "log_softmax": lambda z: z.log_softmax(1),
    "tuple": lambda z: (z, None),
    "dict": lambda z: {"features": z[:, :2], "logits": z},
}


@pytest.mark.parametrize("head", HEADS)
def test_forms_of_output(model, x, y, head):
    report = advml.evaluate(lambda v: HEADS[head](model(v)), x, y, eps=0.4)
    assert_true(report, model, x, y, 0.4)
    assert report.broken
    assert report.warnings == []


@pytest.mark.parametrize("head", [lambda z: z, torch.sigmoid, lambda z: (99 * z).sigmoid()])
def test_one_output(model, x, y, head):
    x, y = x[y < 2], y[y < 2]
    report = advml.evaluate(lambda v: head(model(v)[:, :2].diff()), x, y, eps=0.4)
    assert_true(report, lambda v: model(v)[:, :2], x, y, 0.4)
    assert report.broken


def test_forms_of_input_and_label(model, x, y):
    tidy = advml.evaluate(model, x, y, eps=0.4).adversarial
    strided = x.mT.contiguous().mT.requires_grad_()
    for inputs, labels in (x.numpy(), y.tolist()), (strided, F.one_hot(y)), (x, None):
        assert torch.equal(advml.evaluate(model, inputs, labels, eps=0.4).adversarial, tidy)
    with torch.inference_mode():
        assert torch.equal(advml.evaluate(model, x.clone(), y.int(), eps=0.4).adversarial, tidy)
    assert torch.equal(strided, x)


@pytest.mark.parametrize("dtype", [torch.float64, torch.float16, torch.bfloat16])
def test_input_types(model, x, y, dtype):
    report = advml.evaluate(model, x.to(dtype), y, eps=0.4)
    assert_true(report, model, x.to(dtype), y, 0.4)
    assert report.broken


@pytest.mark.parametrize("count", [0, 1])
def test_tiny_batches(model, x, y, count):
    report = advml.evaluate(model, x[:count], y[:count], eps=0.4)
    assert report.adversarial.shape == x[:count].shape
    assert report.fooled.sum() == count
    assert ("Broken" if count else "No inputs") in report._repr_html_()


def test_the_model_and_the_random_state_are_left_as_they_were(model, x, y):
    tidy, seen = advml.evaluate(model, x, y, eps=0.4, batch_size=5), []
    model.train().register_forward_pre_hook(lambda _, args: seen.append(len(args[0])))
    weights, state = {k: v.clone() for k, v in model.state_dict().items()}, torch.get_rng_state()
    again = advml.evaluate(lambda v: model(v), x, y, eps=0.4, batch_size=5)
    assert torch.equal(again.adversarial, tidy.adversarial)
    assert max(seen) == 5
    assert torch.equal(torch.get_rng_state(), state)
    assert all(module.training for module in model.modules())
    assert all(torch.equal(value, weights[key]) for key, value in model.state_dict().items())
    assert all(parameter.grad is None for parameter in model.parameters())


def test_many_inputs_go_in_groups():
    model, x, y, exact = linear(1, 2100, "linf")
    report = advml.evaluate(model, x, y, eps=2 * exact, bounds=None, batch_size=700)
    assert (model(report.adversarial).argmax(1) != y).all()
    assert ((exact <= report.distance) & (report.distance <= 2 * exact)).all()


def test_chance_accuracy_is_not_reported_as_robustness(model, x, y):
    report = advml.evaluate(model, x, y.roll(1).where(y > 0, 0), eps=0.4)
    assert report.at_chance
    assert not report.broken
    assert "labels or the preprocessing" in report.warnings[0]
    assert "Robust accuracy" not in report.summary()


@pytest.mark.usefixtures("brief")
def test_a_budget_below_one_level(model, x, y):
    report = advml.evaluate(model, x, y, eps=0.5 / 255, levels=256)
    assert report.robust_accuracy == 1
    assert report.inconclusive
    assert "nothing may change" in report.warnings[0]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x, y: {"x": 255 * x}, "Standardised"),
        (lambda x, y: {"x": x / 0 * 0}, "NaN"),
        (lambda x, y: {"eps": -1}, "not negative"),
        (lambda x, y: {"eps": 8}, "eps=8/255"),
        (lambda x, y: {"y": y + 1}, "label 4"),
        (lambda x, y: {"x": x[0], "y": y[0]}, "batch dimension"),
        (lambda x, y: {"x": 0.999 * x, "levels": 256}, "advml.quantise"),
        (lambda x, y: {"norm": "l3"}, "Unknown norm"),
        (lambda x, y: {"model": nn.Linear(1, 1, device="meta")}, "on device meta"),
        (lambda x, y: {"model": lambda v: v.flatten(1).argmax(1), "norm": "l1"}, "only labels"),
        (lambda x, y: {"model": lambda v: v.flatten(1) * math.nan}, "returns NaN"),
    ],
)
def test_bad_calls(model, x, y, change, message):
    with pytest.raises(ValueError, match=message):
        advml.evaluate(**{"model": model, "x": x, "y": y, "eps": 0.1, **change(x, y)})


def test_a_report_shows_itself_and_keeps_text_as_text(model, x, y):
    report = advml.evaluate(model, x, y, eps=0.4)
    report.warnings.append("<b>")
    assert "&lt;b&gt;" in report._repr_html_()
    assert '<img src="data:image/png' in report._repr_html_()


def test_only_inputs_that_were_nearly_fooled_get_the_last_gradient_stage(monkeypatch):
    def watched(problem, start, steps):
        attacked.append(problem.x)
        return last.search(replace(problem, observe=points.append), start, steps)

    (*earlier, last), attacked, points = stages.WITH_GRADIENTS, [], []
    monkeypatch.setattr(stages, "WITH_GRADIENTS", (*earlier, replace(last, search=watched)))
    model, x, y, exact = linear(0, 6, "linf")
    eps = exact * torch.tensor([0.5, 0.9, 0.999, 0.5, 1.1, 0.1])
    # No bound is known for sinh, so no input leaves the cascade with a proof.
    report = advml.evaluate(lambda v: model(v).sinh().asinh(), x, y, eps=eps, bounds=None)
    assert torch.equal(report.robust, eps < exact)
    assert torch.equal(torch.cat(attacked), x[2].expand(last.near_misses, -1))
    assert len(points[0].x.unique(dim=0)) == last.near_misses


def test_behaviour_matches_the_revision():
    def wave(*shape, rate):
        return (rate * torch.arange(math.prod(shape)).double() ** 1.5).sin().view(shape)

    first, second, x = wave(12, 10, rate=0.7), wave(10, 5, rate=1.3), wave(6, 12, rate=0.9).abs()
    report = advml.evaluate(lambda v: ((v - 0.5) @ first).tanh() @ second, x, eps=0.3)
    found = float(((report.adversarial - x) * wave(6, 12, rate=2.1)).sum())
    plan = sum(
        stage.steps * stage.attempts for stage in stages.WITH_GRADIENTS + stages.MASKING_CHECK
    )
    assert (advml.revisions.REVISIONS["evaluate"], found, plan) == pytest.approx(
        (3, 0.66032608, 874.5)
    ), (
        "evaluate behaves differently. If that is meant, raise its number in "
        "advml.revisions.REVISIONS, update this test, and run `make refresh`."
    )


def test_shrinking_survives_the_error_of_a_quick_form(monkeypatch):
    def model(v):
        return F.pad(10 * (v - 0.5), (1, 0))

    def accelerate(problem, *_):
        return replace(problem, model=lambda v: model(v + 0.01), error=0.2)

    monkeypatch.setattr("advml.evaluation.group.accelerate", accelerate)
    report = advml.evaluate(model, torch.tensor([[0.3], [0.4]]), eps=0.45)
    assert report.distance.tolist() == pytest.approx([0.2, 0.1], rel=0.1)
