"""The quick forms of a model: the same function, or not used at all."""

import copy
from dataclasses import replace
from unittest.mock import patch

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

import advml
from advml.core.accelerate import kernels
from advml.core.accelerate import selection as fast
from advml.core.accelerate.kernels import Stem
from advml.core.accelerate.recording import Recording
from advml.core.accelerate.rewriting import Rewritten
from advml.core.best import Strongest
from advml.core.boundary import pose
from advml.core.model import wrapped
from advml.core.threats import Budget


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(
    st.sampled_from([1, 3]),
    st.integers(1, 7),
    st.integers(1, 5),
    st.integers(0, 4),
    st.tuples(st.integers(7, 20), st.integers(7, 20)),
)
def test_stem_has_the_gradient_of_a_convolution(channels, size, stride, padding, sides):
    torch.manual_seed(0)
    weight, bias = torch.randn(4, channels, size, size).double(), torch.randn(4).double()
    x = torch.randn(2, channels, *sides).double().requires_grad_()
    plain, quick = (
        F.conv2d(x, weight, bias, stride, padding),
        Stem(weight, bias, stride, padding)(x),
    )
    upstream = torch.randn_like(plain)
    assert torch.equal(quick, plain)
    assert torch.allclose(*(torch.autograd.grad(out, x, upstream)[0] for out in (plain, quick)))


onednn = pytest.mark.skipif(not kernels.has_onednn(torch.float32), reason="needs oneDNN")


def same_layer(quick, plain, x):
    """Compare outputs and gradients. The gradient of a sum arrives with strides of zero."""
    x = x.requires_grad_()
    outputs = quick(x), plain(x)
    assert "Through" in outputs[0].grad_fn.name()
    torch.testing.assert_close(*outputs, atol=1e-4, rtol=0)
    for upstream in torch.randn_like(outputs[0]), torch.ones(()).expand_as(outputs[0]):
        slopes = (torch.autograd.grad(out, x, upstream, retain_graph=True)[0] for out in outputs)
        torch.testing.assert_close(*slopes, atol=1e-4, rtol=0)


@onednn
@settings(max_examples=30, derandomize=True, deadline=None, database=None)
@given(st.data(), *2 * [st.tuples(st.integers(1, 4), st.integers(1, 4))])
def test_packed_weights_give_the_same_convolution_at_any_size(data, size, stride):
    torch.manual_seed(0)
    groups = data.draw(st.sampled_from([1, 2, 6]))
    weight = torch.randn(12, 6 // groups, *size)
    bias = data.draw(st.sampled_from([None, torch.randn(12)]))
    padding = tuple(data.draw(st.integers(0, side - 1)) for side in size)
    with patch.object(kernels, "LEAST_WEIGHTS", 0):
        packed = kernels.Packed(weight, bias, stride, padding, groups)
    for count in 1, 3:  # the second call reuses what the first packed
        x = torch.randn(count, 6, *(data.draw(st.integers(side, 9)) for side in size))
        same_layer(packed, lambda x: F.conv2d(x, weight, bias, stride, padding, 1, groups), x)


@pytest.mark.parametrize(("size", "padding", "groups"), [(1, 0, 1), (1, 0, 2), (3, 1, 1)])
def test_a_convolution_of_one_pixel_is_unchanged(size, padding, groups):
    weight, bias, x = (
        torch.randn(4, 6 // groups, size, size),
        torch.randn(4),
        torch.randn(3, 6, 1, 1),
    )
    packed = kernels.Packed(weight, bias, (2, 2), (padding, padding), groups)
    torch.testing.assert_close(packed(x), F.conv2d(x, weight, bias, 2, padding, 1, groups))


@onednn
@pytest.mark.parametrize("shape", [(3, 7), (2, 3, 7), (2, 1, 3, 7)])
def test_product_is_a_linear_layer(monkeypatch, shape):
    monkeypatch.setattr(kernels, "LEAST_PRODUCT", 0)
    monkeypatch.setattr(kernels, "AVX512", True)
    layer, x = nn.Linear(7, 4).requires_grad_(False), torch.randn(shape[::-1])
    same_layer(kernels.Product(layer.weight, layer.bias), layer, x.permute(*range(x.ndim)[::-1]))


def test_missing_private_operators_are_noticed(monkeypatch):
    monkeypatch.setattr(kernels, "_ONEDNN", torch.ops.no_such_library)
    assert not kernels.has_onednn.__wrapped__(torch.float32)


def test_a_kernel_refuses_a_second_derivative_and_does_not_call_it_zero():
    x = torch.rand(1, 1, 4, 4, requires_grad=True)
    loss = Stem(torch.rand(2, 1, 3, 3), None, 1, 1)(x).square().sum()
    with pytest.raises(RuntimeError, match="second derivative"):
        torch.autograd.grad(loss, x, create_graph=True)


class Net(nn.Module):
    """Large enough to be worth speeding up, with its forward pass chosen by the test."""

    def __init__(self, body):
        super().__init__()
        self.stem, self.conv = nn.Conv2d(3, 16, 3, padding=1), nn.Conv2d(16, 16, 3, padding=1)
        self.norm, self.head, self.body = nn.BatchNorm2d(16), nn.Linear(16 * 64, 5), body
        self.attend = nn.MultiheadAttention(16, 2, batch_first=True)
        for tensor in self.norm.running_mean, self.norm.bias.data, self.norm.weight.data:
            tensor.normal_()  # some negative scales, which do not commute with pooling

    def forward(self, x):
        h = self.body(self, self.stem(x).relu())
        return self.head(h.view(h.size(0), -1))


def pool(h):
    return F.max_pool2d(h, 2)


def shared(net, h):
    raw = net.conv(h)
    return pool(F.relu(net.norm(raw)) + raw)


def relu_read_twice(net, h):
    active = F.relu(net.conv(h))
    return pool(active) + F.avg_pool2d(active, 2)


def in_place(net, h):
    out = net.norm(net.conv(h))
    out += h
    return pool(F.relu(out, inplace=True))


def attending(net, h):
    tokens = pool(net.conv(h)).flatten(2).mT
    tokens = tokens + net.attend(tokens, tokens, tokens, need_weights=False)[0]
    tokens = F.scaled_dot_product_attention(tokens, tokens, tokens, scale=0.5)
    return F.scaled_dot_product_attention(tokens, tokens, tokens, is_causal=True).contiguous()


BODIES = {
    "plain": lambda net, h: pool(F.relu(net.norm(net.conv(h)))),
    "conv read twice": shared,
    "relu read twice": relu_read_twice,
    "in place": in_place,
    "weights used twice": lambda net, h: pool(net.conv(net.norm(net.conv(h)))),
    "norm used twice": lambda net, h: pool(net.norm(net.norm(net.conv(h)))),
    "concatenated": lambda net, h: pool(torch.cat([c := net.conv(h), net.norm(c)], 1)[:, 8:24]),
    "computed weights": lambda net, h: pool(F.conv2d(h, 2 * net.conv.weight, None, 1, 1)),
    "attention": attending,
    "channel means": lambda net, h: pool(h * h.mean((2, 3), keepdim=True)),
    "global pooling": lambda net, h: pool(h + F.adaptive_avg_pool2d(net.conv(h), 1)),
    "other means": lambda net, h: pool(h * h.mean((2, 3))[..., None, None] + h.mean(1, True)),
}


@pytest.fixture
def x():
    torch.manual_seed(0)
    return torch.rand(48, 3, 16, 16)


@pytest.mark.parametrize("body", BODIES)
@pytest.mark.parametrize(
    ("dtype", "error", "gradient_error"),
    # In bfloat16 a few near-ties in a pool go the other way, and each moves a whole entry.
    [(torch.float32, 1e-5, 1e-4), (torch.bfloat16, 0.02, 0.35)],
)
@pytest.mark.parametrize("packed", [False, True])
def test_rewriting_keeps_the_function_and_its_gradient(
    monkeypatch, x, body, dtype, error, gradient_error, packed
):
    if packed:
        monkeypatch.setattr(kernels, "LEAST_WEIGHTS", 0)
        monkeypatch.setattr(kernels, "LEAST_PRODUCT", 0)
        monkeypatch.setattr(kernels, "AVX512", True)
    model, x = Net(BODIES[body]).eval(), x[:4].requires_grad_()
    with Recording() as recording, torch.no_grad():
        model(x[:1])
    plain, quick = model(x), Rewritten(model, recording, dtype)(x)
    slopes = [torch.autograd.grad(out[:, 0].sum(), x)[0] for out in (plain, quick)]
    assert (quick - plain).norm() <= error * plain.norm()
    assert (slopes[0] - slopes[1]).norm() <= gradient_error * slopes[0].norm()


def test_a_pooled_stem_keeps_its_precision_since_ties_would_misdirect_the_gradient(x):
    wide = nn.Conv2d(8, 256, 3, padding=1)
    stem = nn.Conv2d(3, 8, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)
    model = nn.Sequential(*stem, wide, nn.Flatten(), nn.Linear(256 * 64, 5))
    smooth = (0.5 + x[:4] / 300).requires_grad_()
    with Recording() as recording, torch.no_grad():
        model(smooth)
    types = []
    wide.register_forward_pre_hook(lambda _, args: types.append(args[0].dtype))
    forms = model, Rewritten(model, recording, torch.bfloat16)
    plain, quick = (torch.autograd.grad(form(smooth)[:, 0].sum(), smooth)[0] for form in forms)
    assert (plain - quick).norm() < 0.02 * plain.norm()
    assert types == [torch.float32, torch.bfloat16]


def types_seen(model, x, **options):
    """The types in which the attack ran the model, and its result."""
    seen = []
    with model.head.register_forward_pre_hook(lambda _, args: seen.append(args[0].dtype)):
        return seen, advml.pgd(model, x, eps=0.04, steps=6, seed=0, **options)


@pytest.fixture
def bfloat16(monkeypatch):
    monkeypatch.setattr(fast, "has_bfloat16", lambda: True)


@pytest.mark.usefixtures("bfloat16")
def test_lower_precision_steers_but_never_judges(x):
    model = Net(BODIES["plain"]).train()
    before = copy.deepcopy(model.state_dict())
    seen, result = types_seen(model, x)
    assert seen.count(torch.bfloat16) >= 7
    assert seen[-2:] == [torch.float32, torch.bfloat16]  # the verdict, and the comparison with it
    assert model.training
    for name, tensor in model.state_dict().items():
        assert torch.equal(tensor, before[name])
        assert tensor.stride() == before[name].stride()
    assert torch.equal(
        result.success, model.eval()(result.adversarial).argmax(1) != model(x).argmax(1)
    )
    assert set(types_seen(model, x, fast=False)[0]) == {torch.float32}


def test_the_checks_cost_one_input_four_passes(x):
    """On the original, on the original again, on the last step, and the verdict."""
    model, rows = nn.Sequential(nn.Flatten(), nn.Linear(768, 5)), []
    model.register_forward_pre_hook(lambda _, args: rows.append(len(args[0])))
    advml.pgd(model, x[:1], eps=0.04, steps=20)
    assert sum(rows) == 20 + 4


def test_no_bfloat16_without_the_instructions(x, monkeypatch):
    monkeypatch.setattr(fast, "has_bfloat16", lambda: False)
    assert set(types_seen(Net(BODIES["plain"]), x)[0]) == {torch.float32}


@pytest.mark.usefixtures("bfloat16")
def test_steps_aside_where_lower_precision_changes_the_function(x):
    model = Net(lambda net, h: pool((net.conv(h) + 300) - 300))
    seen, result = types_seen(model, x)
    assert seen.count(torch.bfloat16) == 1  # the trial that it failed
    assert result.success.sum() >= types_seen(model, x, fast=False)[1].success.sum() - 1 > 0


@pytest.mark.usefixtures("bfloat16")
def test_steps_aside_where_the_model_refuses(x):
    def strict(net, h):
        assert h.dtype == torch.float32
        assert h.is_contiguous()
        return pool(net.conv(h))

    model = Net(strict)
    quick, slow = types_seen(model, x)[1], types_seen(model, x, fast=False)[1]
    assert torch.equal(quick.adversarial, slow.adversarial)


@pytest.mark.usefixtures("bfloat16")
def test_follows_new_weights_and_hooks(x):
    model = Net(BODIES["plain"]).eval()
    types_seen(model, x)
    model.conv.weight.data.neg_()
    model.conv.register_forward_hook(lambda _, __, out: out.flip(1))
    path = []
    assert torch.bfloat16 in types_seen(model, x, watch=path.append)[0]
    true = model(path[-1].x)
    assert (path[-1].outputs - true).norm() < 0.02 * true.norm()


@pytest.mark.usefixtures("bfloat16")
def test_pgd_loses_nothing_to_lower_precision_on_a_robust_model():
    model, (x, y) = advml.models.load("cifar_robust"), advml.data.cifar10(8)
    loss = advml.goals.LogOdds().bind(model(x), y, None).loss
    runs = (advml.pgd(model, x, y, eps=8 / 255, seed=0, fast=f) for f in (True, False))
    quick, slow = ((loss(model(x)) - loss(model(run.adversarial))).mean() for run in runs)
    assert quick >= 0.995 * slow > 0


@pytest.mark.usefixtures("bfloat16")
def test_minimal_loses_nothing_to_lower_precision():
    model, (x, y) = advml.models.load("cifar_robust"), advml.data.cifar10(2)
    quick, slow = (advml.minimal(model, x, y, seed=0, steps=60, fast=f) for f in (True, False))
    assert (quick.distance <= 1.003 * slow.distance).all()


def is_noisy(h):
    return bool(h.diff().abs().mean() > 0.01)


def other_norm(net, h):
    return pool(F.relu((net.other if is_noisy(h) else net.norm)(net.conv(h))))


def other_activation(net, h):
    return pool((torch.tanh if is_noisy(h) else F.relu)(net.norm(net.conv(h))))


def earlier_value(net, h):
    active = F.relu(net.norm(raw := net.conv(h)))
    return pool(raw if is_noisy(h) else active)


def no_pooling(net, h):
    active = F.relu(net.norm(net.conv(h)))
    return active[..., ::2, ::2].contiguous() if is_noisy(h) else pool(active)


@pytest.mark.parametrize("body", [other_norm, other_activation, earlier_value, no_pooling])
def test_a_model_that_branches_on_its_input_is_followed(x, body):
    """The inputs are smooth, so the recording never sees the path that perturbed ones take."""
    model, smooth = Net(body), x.mean((2, 3), keepdim=True).expand_as(x)
    model.stem.padding_mode, model.other = "replicate", nn.BatchNorm2d(16)
    quick, slow = (
        advml.pgd(model.eval(), smooth, eps=0.2, steps=6, seed=0, fast=fast)
        for fast in (True, False)
    )
    assert torch.equal(quick.adversarial, slow.adversarial)


@pytest.mark.usefixtures("bfloat16")
@pytest.mark.parametrize("attack", [advml.pgd, advml.universal])
def test_the_search_is_redone_if_the_quick_model_ends_up_wrong(x, attack):
    def imprecise_on_noise(net, h):
        offset = 3000 * is_noisy(h)
        return pool((net.conv(h) + offset) - offset)

    model, smooth = Net(imprecise_on_noise).eval(), x.mean((2, 3), keepdim=True).expand_as(x)
    model.stem.padding_mode, path = "replicate", []
    with model.head.register_forward_pre_hook(lambda _, args: path.append(args[0].dtype)):
        attack(model, smooth, eps=0.2, steps=6, seed=0)
    assert path.count(torch.bfloat16) >= 7
    assert path[-7:] == 7 * [torch.float32]


def test_an_input_that_ends_on_a_false_success_is_searched_again(monkeypatch):
    def judge(x):  # only values near 0.6 are fooled, and the third logit sets the range
        return torch.cat([0 * x, 0.01 - (x - 0.6).abs(), 0 * x - 10], 1)

    def rough(x):
        return torch.cat([0 * x, x - 0.7, 0 * x - 10], 1)

    def accelerate(problem, *_):
        return replace(problem, model=rough, error=0.5)

    monkeypatch.setattr("advml.core.attack.accelerate", accelerate)
    found = advml.bim(judge, torch.tensor([[0.5]]), [0], eps=0.3, steps=6, step_size=0.05)
    assert found.success.all()
    assert found.adversarial.item() == pytest.approx(0.6)


def test_an_early_stop_at_a_wide_but_false_success_is_searched_again(monkeypatch):
    def judge(x):
        return torch.cat([0 * x, x - 0.72, 0 * x - 1], 1)

    def rough(x):  # the same where the search starts, and within the allowed error where it ends
        return judge(x) + torch.tensor([0, 0.3, 0]) * (x - 0.5)

    def accelerate(problem, *_):
        return replace(problem, model=rough, error=0.001)

    monkeypatch.setattr("advml.core.attack.accelerate", accelerate)
    settings = {"eps": 0.3, "steps": 6, "step_size": 0.05, "early_stop": True}
    found = advml.bim(judge, torch.tensor([[0.5], [0.69]]), [0, 0], **settings)
    assert found.success.all()
    assert found.adversarial[:, 0].tolist() == pytest.approx([0.75, 0.74])


def test_an_early_stop_takes_no_gradient_and_no_confirmation_at_a_wide_success():
    model, passes = nn.Linear(4, 3), []

    def count(_, args, outputs):
        passes.append("forward")
        if outputs.requires_grad:
            outputs.register_hook(lambda _: passes.append("backward"))

    model.register_forward_hook(count)
    model.weight.data, model.bias.data = 100 * torch.eye(3, 4), torch.zeros(3)
    x = torch.tensor([[0.6, 0.5, 0.0, 0.0]])
    assert advml.bim(model, x, eps=0.2, early_stop=True).success.all()
    checks, steps = ["forward", "backward", "forward"], ["forward", "backward", "forward"]
    assert passes == [*checks, *steps, "forward"]


def test_a_false_success_in_lower_precision_does_not_displace_a_real_one():
    def judge(x):
        return torch.cat([torch.zeros_like(x), 0.01 - (x - 0.6).abs()], 1)

    def rough(x):
        return judge(x) + torch.tensor([0, 0.2]) * (x > 0.65)

    with wrapped(judge) as model:
        inputs = Budget(advml.norms.linf, 0.3).checked(torch.tensor([[0.5]]), None, {})
        problem = replace(pose(model, inputs, [0], 1, {})[0], model=rough, error=0.5)
        best = Strongest(problem)
        for value in 0.6, 0.7:
            best.offer(problem.evaluate(torch.tensor([[value]])))
    assert best.x.item() == pytest.approx(0.6)


def test_restoring_buffers_does_not_count_as_the_models_own_work():
    """It made timm's networks, whose batch norm is a subclass, seem too small to accelerate."""

    class Subclass(nn.BatchNorm2d):
        pass

    def calls(norm):
        with wrapped(nn.Sequential(norm(3), nn.Flatten())) as model, Recording() as recording:
            model(torch.zeros(2, 3, 1, 1))
        return len(recording.calls)

    assert calls(Subclass) == calls(nn.BatchNorm2d)
