"""Proofs against sampling, attacks, closed forms and brute force."""

import itertools
import math
import random

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from scipy.optimize import linprog
from torch import nn

import advml
from advml.core.accelerate import kernels
from advml.models.architectures import Residual, Standardise
from advml.verification.coefficients import Coefficients, Selection
from advml.verification.layers import Convolution
from advml.verification.propagation import Bounds
from advml.verification.verifier import verifying


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


def mlp(*widths):
    layers = [nn.Sequential(nn.Linear(a, b), nn.ReLU()) for a, b in itertools.pairwise(widths)]
    return nn.Sequential(*itertools.chain(*layers))[:-1]


def margins(model, points, label):
    logits = model(points).detach()
    return logits[:, label] - logits.index_fill(1, torch.tensor(label), -math.inf).amax(1)


def random_network(seed):
    choose = random.Random(seed).choice
    layers = [Standardise([0.4, 0.5], [0.2, 0.3]), nn.Conv2d(2, 4, 3, padding=choose([0, 1]))]
    blocks = [
        lambda: nn.Conv2d(4, 4, (3, 2), choose([1, 2]), (2, 1), choose([1, 2]), choose([1, 2])),
        lambda: nn.Conv2d(4, 4, 3, padding="same", padding_mode=choose(["zeros", "replicate"])),
        lambda: nn.MaxPool2d(choose([2, 3]), choose([1, 2]), 1, ceil_mode=choose([True, False])),
        lambda: nn.AvgPool2d(2, choose([1, 2]), choose([0, 1])),
        lambda: nn.BatchNorm2d(4),
        lambda: Residual(4, 4),
    ]
    for index in seed % len(blocks), choose(range(len(blocks))):
        layers += [choose([nn.ReLU(inplace=True), nn.ReLU(), nn.Dropout()]), blocks[index]()]
    pool = choose([nn.AdaptiveAvgPool2d(1), nn.AdaptiveAvgPool2d(3), nn.Identity()])
    model = nn.Sequential(*layers, nn.ReLU(), pool, nn.Flatten(), nn.LazyLinear(6), *mlp(6, 5, 3))
    model(torch.rand(8, 2, 11, 12))  # this gives batch norm some statistics
    for module in model.modules():
        if isinstance(module, nn.BatchNorm2d):
            nn.init.normal_(module.weight), nn.init.normal_(module.bias, std=0.2)
    return model.eval()


@pytest.mark.parametrize("seed", range(12))
def test_no_point_is_outside_a_bound_on_a_random_architecture(seed):
    model, x = random_network(seed), torch.rand(2, 2, 11, 12).round(decimals=1)
    norm, eps = (advml.norms.linf, 0.02) if seed < 6 or seed % 2 else (advml.norms.l2, 0.2)
    y = model(x).argmax(1)
    worst = advml.pgd(model, x, y, eps=eps, norm=norm, steps=5, seed=0, fast=False).adversarial
    steps = norm.direction(torch.randn(20, *x.shape[1:]))
    with verifying(model, x, y, eps, norm, (0, 1), None) as verifier:
        graph, region = verifier.graph, verifier._region(torch.arange(2))
        loose, tight = (Bounds(graph, region, crown) for crown in (False, True))
        found = tight.margins(y).amin(1)
        assert (found >= loose.margins(y).amin(1) - 1e-6).all()
        for row in range(2):
            points = torch.cat([worst[[row]], (x[row] + eps * steps).clamp(0, 1)])
            values = graph.intervals(type(region.box)(points, points))
            assert torch.allclose(values[-1].lower, model(points), atol=1e-5)
            assert torch.allclose(graph.logits(points), model(points), atol=1e-5)
            assert found[row] <= margins(model, points, int(y[row])).min()
            for bounds in loose, tight:
                for (value, _), (lower, upper) in zip(values, bounds.intervals, strict=True):
                    assert ((lower[row] <= value) & (value <= upper[row])).all()
    # A wrong rule could be sound but loose. In a tiny ball the network is linear, and CROWN exact.
    tiny = advml.verify(model, x + 0.01 * torch.rand_like(x), eps=0, bounds=None, method="crown")
    logits = model(tiny.adversarial).topk(2).values
    assert torch.allclose(tiny.margin, logits[:, 0] - logits[:, 1], atol=0.02)


@pytest.mark.parametrize("seed", range(6))
def test_windows_give_the_same_bounds_as_whole_feature_maps(seed, monkeypatch):
    model, x = random_network(seed), torch.rand(1, 2, 11, 12)
    windowed = advml.verify(model, x, eps=0.02, method="crown").margin
    select = Selection.at
    monkeypatch.setattr(Selection, "at", lambda *given: select(*given).dense())
    dense = advml.verify(model, x, eps=0.02, method="crown").margin
    assert torch.allclose(windowed, dense, atol=1e-4)


@pytest.mark.parametrize("shape", [(64,), (3, 64)])
def test_the_quicker_products_give_the_same_bounds(shape, monkeypatch):
    monkeypatch.setattr(kernels, "AVX512", True)
    model = nn.Sequential(*mlp(64, 128, 128, 128), nn.ReLU(), nn.Flatten(), nn.LazyLinear(3))
    model(x := torch.rand(8, *shape))
    quick = advml.verify(model, x, eps=0.03, method="crown").margin
    monkeypatch.setattr(Selection, "times", Coefficients.times)
    monkeypatch.setattr(kernels, "LEAST_PRODUCT", math.inf)
    assert torch.allclose(quick, advml.verify(model, x, eps=0.03, method="crown").margin, atol=1e-6)


@pytest.mark.parametrize("geometry", [(1, 2, 0), (2, 3, 1), (3, 1, 1), (4, 2, 1), (7, 2, 3)])
@pytest.mark.parametrize("channels", [1, 3])
def test_the_transpose_of_a_first_convolution_is_its_gradient(channels, geometry):
    (size, stride, padding), x = geometry, torch.rand(2, channels, 11, 12, requires_grad=True)
    weight = torch.randn(4, channels, size, size)
    a = torch.randn_like(output := F.conv2d(x, weight, None, stride, padding))
    layer = Convolution(x.shape[1:], weight, None, (stride, stride), (padding, padding))
    expected = torch.autograd.grad(output, x, a)[0]
    assert torch.allclose(layer.transpose(Coefficients(a)).values, expected, atol=1e-4)


@pytest.mark.parametrize("kind", ["conv", "matmul"])
def test_a_setting_that_allows_bfloat16_is_suspended(kind):
    backend = getattr(torch.backends.mkldnn, kind)
    before, backend.fp32_precision = backend.fp32_precision, "bf16"
    try:
        with verifying(mlp(2, 3, 2), torch.rand(1, 2), None, 0.1, "linf", None, None):
            assert backend.fp32_precision == "ieee"
        assert backend.fp32_precision == "bf16"
    finally:
        backend.fp32_precision = before


@pytest.mark.parametrize("method", ["ibp", "crown", "exact"])
@pytest.mark.parametrize(("norm", "dual"), [("linf", 1), ("l2", 2)])
def test_a_linear_model_has_its_closed_form(method, norm, dual):
    model, x = nn.Linear(5, 1), torch.randn(8, 5)
    expected = model(x).detach().abs()[:, 0] - 0.3 * model.weight.detach().norm(dual)
    found = advml.verify(model, x, eps=0.3, norm=norm, method=method, bounds=None)
    assert torch.allclose(found.margin, expected, atol=1e-4)
    assert torch.equal(found.certified, expected > 0)
    assert 0 < found.certified_accuracy < 1


def test_an_l2_bound_uses_the_valid_range_and_the_mask():
    def model(x):
        return x @ torch.tensor([-3.0, -4.0, 5.0, -9.0]) + 7

    x = torch.tensor([[0.9, 0.0, 0.0, 0.0]])  # the first may rise by 0.1, and the third not fall
    found = advml.verify(model, x, eps=0.5, norm="l2", method="crown", mask=[1, 1, 1, 0])
    assert float(found.margin) == pytest.approx(7 - 3 - 4 * math.sqrt(0.25 - 0.01), abs=1e-3)


def brute_force(model, x, label, eps):
    """The least margin of a two-class network, by a linear programme for each ReLU pattern."""
    *hidden, last = [(m.weight.detach().numpy(), m.bias.detach().numpy()) for m in model[::2]]
    box, least = [(max(0, v - eps), min(1, v + eps)) for v in x.tolist()], math.inf
    for pattern in itertools.product(
        *(itertools.product([0, 1], repeat=len(b)) for _, b in hidden)
    ):
        a, c, rows, limits = np.eye(len(x)), np.zeros(len(x)), [], []
        for (weight, bias), active in zip(hidden, map(np.array, pattern), strict=True):
            a, c = weight @ a, weight @ c + bias
            rows.append((1 - 2 * active)[:, None] * a), limits.append((2 * active - 1) * c)
            a, c = active[:, None] * a, active * c
        w, b = (part[label] - part[1 - label] for part in last)
        lp = linprog(w @ a, np.vstack(rows), np.hstack(limits), bounds=box)
        least = min(least, lp.fun + w @ c + b) if lp.success else least
    return least


@pytest.fixture
def no_attack(monkeypatch):
    monkeypatch.setattr(advml.verification.verifier.Verifier, "attack", lambda self: None)


@pytest.mark.usefixtures("no_attack")
@pytest.mark.parametrize("seed", range(4))
def test_the_exact_method_agrees_with_brute_force_on_both_sides_of_the_truth(seed):
    torch.manual_seed(seed)
    model, x = mlp(3, 3, 3, 2), torch.full((1, 3), 0.5)
    for layer in model[::2]:
        nn.init.normal_(layer.weight)
        layer.bias.data = -layer.weight.data.sum(1) * 0.4
    least = brute_force(model, x[0], 0, 0.4)
    for shift in 1e-3, -1e-3:
        model[-1].bias.data[0] += shift - least
        least = shift
        found = advml.verify(model, x, [0], eps=0.4, method="exact")
        assert (bool(found.certified), bool(found.falsified)) == (shift > 0, shift < 0)
        assert found.margin <= shift
        assert (found.adversarial - x).abs().max() <= 0.4 + 1e-6
        assert int(model(found.adversarial).argmax()) == (shift < 0)


@pytest.mark.usefixtures("no_attack")
@pytest.mark.parametrize(("norm", "pooled"), [("l2", False), ("linf", True)])
def test_the_exact_method_agrees_with_a_grid_where_crown_does_not(norm, pooled):
    middle = [nn.Unflatten(1, (2, 4)), nn.MaxPool1d(2), nn.Flatten()] if pooled else mlp(8, 4)
    model = nn.Sequential(nn.Linear(2, 8), nn.ReLU(), *middle, nn.ReLU(), nn.Linear(4, 2))
    grid, x = torch.cartesian_prod(*2 * [torch.linspace(-2, 2, 301)]), torch.zeros(1, 2)
    least = margins(model, grid[grid.norm(dim=1) <= 2] if norm == "l2" else grid, 0).min()
    settings = {"eps": 2, "norm": norm, "bounds": None}
    model[-1].bias.data[0] += 0.005 - least
    assert advml.verify(model, x, [0], method="crown", **settings).unknown
    assert advml.verify(model, x, [0], **settings).certified
    model[-1].bias.data[0] -= 0.006
    assert advml.verify(model, x, [0], method="exact", **settings).falsified


def test_each_method_proves_more_than_the_last_and_no_attack_beats_a_proof():
    model, x = mlp(6, 16, 16, 3), torch.rand(24, 6) * 4 - 2
    settings = {"eps": 0.45, "bounds": None}
    found = [advml.verify(model, x, method=each, **settings) for each in ("ibp", "crown", None)]
    counts = [int(each.certified.sum()) for each in found]
    assert counts == sorted(set(counts))
    fooled = advml.pgd(model, x, steps=50, restarts=3, seed=0, **settings).success
    assert fooled.any()
    assert not any((each.certified & fooled).any() for each in found)
    assert f"{counts[1]} of 24 inputs proved" in repr(found[1])


def test_rounding_in_the_model_cannot_make_a_proof_false():
    def model(x):  # x itself in exact arithmetic, but float32 rounds 0.9 + 2**24 down
        return ((x + 2.0**24) - 2.0**24) @ torch.tensor([[1.0, 0.0]]) + torch.tensor([0, 0.5])

    x = torch.tensor([[1.2]])
    assert model(x).argmax() == 0
    assert model(x - 0.3).argmax() == 1
    for method in "ibp", "crown", "exact":
        assert not advml.verify(model, x, eps=0.3, bounds=None, method=method).certified


@pytest.mark.parametrize("weight", [1e30, math.inf, math.nan])
def test_overflow_proves_nothing(weight):
    model = mlp(2, 3, 3, 2)
    model[0].weight.data[0] = model[2].weight.data[0] = weight
    assert not advml.verify(model, torch.rand(3, 2), eps=0.1).certified.any()


def test_the_time_limit_ends_a_search(monkeypatch):
    clock = itertools.count()
    monkeypatch.setattr(advml.verification.verifier, "monotonic", lambda: next(clock))
    model = mlp(20, 60, 60, 2)
    model[-1].bias.data[0] += 1
    found = advml.verify(
        model, torch.zeros(1, 20), eps=1, bounds=None, method="exact", time_limit=2
    )
    assert found.unknown
    assert next(clock) == 3


def stale_view(x):
    view = x.view(-1, 2)
    x.neg_()
    return view


def caught(x):
    try:
        return x.tanh()
    except ValueError:
        return x


def counting(x, calls=itertools.count()):  # noqa: B008
    return x + next(calls)


PRIVATE = [torch.Generator()]
REFUSED = {
    "gelu, in the layer '1' of type GELU": nn.Sequential(nn.Linear(2, 2), nn.GELU()),
    "softmax before linear": nn.Sequential(nn.Softmax(1), nn.Linear(2, 2)),
    "batch_norm": nn.BatchNorm1d(2, track_running_stats=False),
    "sigmoid": nn.Sigmoid(),
    "for gt": lambda x: -x if (x > 2).any() else x,
    "tolist": lambda x: -x if x.tolist()[0][0] > 2 else x,
    "for numpy": lambda x: x + torch.tensor(x.numpy() > 2),
    "for data": lambda x: x + x.data.relu(),
    "for mul": lambda x: x * x,
    "for flip": lambda x: x.flip(0),
    "for mean": lambda x: x - x.mean(0),
    "for pad": lambda x: F.pad(x, (1, 0), value=1.0),
    "for add_": lambda x: torch.zeros_like(x).add_(x),
    "for to": lambda x: x.to(torch.bfloat16),
    "for tanh": caught,
    "no bound rule": stale_view,
    "did not compute": lambda x: torch.ones(len(x), 2),
    "dropout": lambda x: F.dropout(x, 1e-9),
    "random": lambda x: x + (torch.rand(2) < 1e-9),
    "random numbers": lambda x: -x if random.random() < 1e-9 else x,
    "draws": lambda x: x + (torch.rand(2, generator=PRIVATE[0]) < 1e-9),
    "one call": counting,
    "batch size": lambda x: x * len(x),
    "size of its batch": lambda x: x * (2 if len(x) > 3 else 1),
}


@pytest.mark.parametrize("message", REFUSED)
def test_what_has_no_proof_is_refused_by_name(message):
    with pytest.raises(advml.verification.NotVerifiableError, match=message):
        advml.verify(REFUSED[message], torch.tensor([[0.9, 0.1]] * 4), eps=0.01)


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_torchscript_cannot_hide_a_branch():
    hidden = torch.jit.trace(lambda x: (x - 0.95).relu(), torch.rand(2, 2))
    with pytest.raises(ValueError, match="TorchScript"):
        advml.verify(lambda x: x - 100 * hidden(x), torch.tensor([[0.9, 0.1]]), eps=0.1)


def test_a_copy_by_keyword_is_not_taken_for_a_constant():
    x = torch.tensor([[0.9, 0.1]])
    assert advml.verify(lambda v: v - 2 * torch.clone(input=v), x, eps=0.1).margin < 0.61


def test_a_hook_is_part_of_the_model():
    model, x = nn.Identity(), torch.tensor([[0.9, 0.1]])
    assert advml.verify(model, x, eps=0.1).certified
    model.register_forward_hook(lambda _, __, z: z - 100 * (z - 0.95).relu())
    assert advml.verify(model, x, eps=0.1).falsified


def test_a_network_that_is_too_large_is_refused_and_the_default_falls_back():
    model, (x, y) = advml.models.load("cifar_resnet"), advml.data.cifar10(1)
    for method in "crown", "exact":
        with pytest.raises(ValueError, match=r'too large.*Use method="ibp"'):
            advml.verify(model, x, y, eps=1 / 255, method=method)
    assert advml.verify(model, x, 9 - y, eps=1 / 255).method == "IBP"


def test_awkward_models_and_inputs_give_the_same_answers():
    model = nn.Sequential(
        nn.Conv1d(1, 3, 3), nn.BatchNorm1d(3), nn.Flatten(), *mlp(12, 8, 3)
    ).eval()
    x, settings = torch.randn(6, 1, 6), {"eps": 0.1, "bounds": None, "method": "crown"}
    y, expected = model(x).argmax(1), advml.verify(model, x, **settings).certified
    assert 0 < expected.sum() < 6
    state = torch.get_rng_state()
    with torch.inference_mode():
        variants = [
            advml.verify(model.train(), x.double().numpy(), F.one_hot(y, 3), **settings),
            advml.verify(lambda v: {"logits": model(v).softmax(-1)}, x, y.tolist(), **settings),
        ]
    assert all(torch.equal(each.certified, expected) for each in variants)
    assert all(module.training for module in model.modules())
    assert torch.equal(state, torch.get_rng_state())
    assert advml.verify(model, x, (y + 1) % 3, **settings).falsified.all()
    assert len(advml.verify(model, x[:0], eps=0.1)) == 0


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"eps": 8}, "8/255"),
        ({"eps": 0.1, "norm": "l1"}, "Unknown norm"),
        ({"eps": 0.1, "method": "milp"}, "Unknown method"),
        ({"eps": 0.1, "method": "ibp", "time_limit": 1}, "no time_limit"),
        ({"eps": 0.1, "bounds": (2, 3)}, "outside the bounds"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        advml.verify(nn.Identity(), torch.rand(2, 2), **settings)
