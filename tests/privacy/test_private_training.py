"""DP-SGD: what the optimiser receives is what the accountant assumes."""

import copy
import warnings
from unittest.mock import patch

import pytest
import torch
from opacus import GradSampleModule
from opacus.accountants import PRVAccountant
from opacus.validators import ModuleValidator
from torch import nn
from torch.nn import functional as F
from torchvision.models.resnet import BasicBlock

from advml import privacy
from advml.core.devices import seeded
from advml.privacy import private_training

with seeded(0):
    X = torch.randn(60, 1, 4, 4)
    Y = (X.sum((1, 2, 3)) > 0).long()
    MODEL = nn.Sequential(
        nn.Conv2d(1, 30, 3), nn.ReLU(inplace=True), nn.Flatten(), nn.Linear(120, 2)
    )


def gradients(noise, model=MODEL, data=(X, Y), **settings):
    """The gradient that each step is given, with the weights held still."""
    seen = []

    def step(optimiser):
        weights = [weight for weight in optimiser.param_groups[0]["params"] if weight.requires_grad]
        seen.append(torch.cat([weight.grad.flatten() for weight in weights]))

    with (
        patch.object(torch.optim.AdamW, "step", step),
        patch.object(private_training, "_noise", return_value=noise) as accountant,
    ):
        privacy.dp_sgd(model, data, epsilon=1, seed=0, **settings)
    return torch.stack(seen), accountant.call_args.args


def test_each_example_is_clipped_on_its_own():
    losses = F.cross_entropy(MODEL(X), Y, reduction="none")
    parts = (torch.autograd.grad(loss, MODEL.parameters(), retain_graph=True) for loss in losses)
    each = torch.stack([torch.cat([part.flatten() for part in one]) for one in parts])
    clip = float(each.norm(dim=1).median())
    found, _ = gradients(0, epochs=1, batch_size=60, clip=clip)
    assert torch.allclose(found[0], each.renorm(2, 0, clip).sum(0), atol=1e-4)


def test_every_counted_step_has_its_noise_even_if_its_batch_is_empty():
    found, (*_, rate, steps) = gradients(1000, epochs=1, batch_size=1, clip=0.5)
    assert (rate, steps) == (1 / 60, len(found))
    assert ((found.std(1) / 500 - 1).abs() < 0.15).all()
    without_noise, _ = gradients(0, epochs=1, batch_size=1)
    assert 10 < (without_noise == 0).all(1).sum() < 35  # about 60 / e


def test_another_accountant_agrees_that_the_budget_is_kept():
    accountant = PRVAccountant()
    with warnings.catch_warnings(action="ignore"):  # the search tries extreme values
        accountant.history = [(private_training._noise(1, 1e-5, 0.25, 40), 0.25, 40)]
        assert 0.85 < accountant.get_epsilon(1e-5) <= 1


def test_a_plain_copy_is_returned_that_has_learnt():
    before, state = copy.deepcopy(MODEL.state_dict()), torch.get_rng_state()
    with torch.no_grad():
        model = privacy.dp_sgd(MODEL, (X, Y), epsilon=50, epochs=30, lr=0.05, seed=0)
    assert (model(X).argmax(1) == Y).float().mean() > 0.8
    assert all(torch.equal(before[name], value) for name, value in MODEL.state_dict().items())
    assert torch.equal(state, torch.get_rng_state())
    assert not any(vars(weight) or weight.grad is not None for weight in model.parameters())
    assert vars(model[0]).keys() == vars(MODEL[0]).keys()
    assert not model.training


def test_a_residual_block_trains_once_its_batch_norm_is_replaced():
    block = nn.Sequential(nn.Conv2d(1, 2, 3), BasicBlock(2, 2), nn.Flatten(), nn.Linear(8, 2))
    model = ModuleValidator.fix(block)
    private = privacy.dp_sgd(model, (X, Y), epsilon=50, epochs=30, seed=0)
    assert private.state_dict().keys() == model.state_dict().keys()
    assert not any(map(torch.equal, private.parameters(), model.parameters()))


def test_refusals():
    with pytest.raises(ValueError, match="whole row"):
        privacy.dp_sgd(MODEL, (X, Y), epsilon=1, delta=0.1)
    with pytest.raises(ValueError, match="epsilon must be above zero"):
        privacy.dp_sgd(MODEL, (X, Y), epsilon=0)
    with pytest.raises(ValueError, match="out of range"):
        privacy.dp_sgd(MODEL, (X, Y + 1), epsilon=1)
    with pytest.raises(ValueError, match=r"ModuleValidator\.fix"):
        privacy.dp_sgd(nn.Sequential(nn.BatchNorm2d(1), MODEL), (X, Y), epsilon=1)


class Custom(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function, self.first, self.last = function, nn.Linear(16, 16), nn.Linear(16, 2)

    def forward(self, x):
        return self.last(self.function(self.first(x.flatten(1)), self.first))


@pytest.mark.parametrize("affine", [True, False])
def test_frozen_batch_norm_keeps_one_row_within_the_clip(affine):
    model = nn.Sequential(nn.BatchNorm2d(1, affine=affine).requires_grad_(False), MODEL)
    x, settings = torch.cat([100 * X[:1], X[1:]]), {"epochs": 1, "clip": 0.01}
    whole, rest = (gradients(0, model, (x[i:], Y[i:]), **settings)[0] for i in (0, 1))
    assert (whole - rest).norm() < 0.0101


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x, _: x - x.mean(0), "others in its batch"),
        (lambda x, _: x / x.max(), "others in its batch"),
        (lambda x, layer: x @ layer.weight, "without calling that layer"),
    ],
)
def test_a_model_whose_rows_cannot_be_clipped_is_refused(function, message):
    with seeded(0), pytest.raises(ValueError, match=message):
        privacy.dp_sgd(Custom(function), (X, Y), epsilon=50)


def test_a_model_that_opacus_has_wrapped_is_refused():
    with pytest.raises(ValueError, match="hooks already"):
        privacy.dp_sgd(GradSampleModule(copy.deepcopy(MODEL)), (X, Y), epsilon=3)


def test_a_budget_that_no_noise_can_meet_is_refused():
    with pytest.raises(ValueError, match="Raise epsilon"):
        privacy.dp_sgd(MODEL, (X, Y), epsilon=1e-4, epochs=1)


@pytest.mark.parametrize("fault", ["called twice", "never called", "buffer", "rows regrouped"])
def test_a_model_on_which_opacus_fails_gets_an_explanation(fault):
    layer = nn.Linear(4, 4)
    middle = {
        "called twice": [layer, layer],
        "rows regrouped": [nn.Flatten(0, 2), layer, nn.Unflatten(0, (-1, 4))],
    }.get(fault, [])
    model = nn.Sequential(*middle, nn.Flatten(), nn.Linear(16, 2))
    if fault == "never called":
        model[0].spare = layer
    if fault == "buffer":
        model[1].register_buffer("scale", torch.ones(1))
    with pytest.raises(ValueError, match="must be called exactly once"):
        privacy.dp_sgd(model, (X, Y), epsilon=3, epochs=1, seed=0)


def test_dropout_and_a_second_use_of_a_frozen_weight_are_accepted():
    with seeded(0):
        model = Custom(lambda x, layer: F.dropout(x @ layer.weight))
        model.first.requires_grad_(False)
        assert not privacy.dp_sgd(model, (X, Y), epsilon=50).last.weight.equal(model.last.weight)


def test_the_seed_of_torch_does_not_give_the_noise():
    def outputs(**settings):
        torch.manual_seed(42)
        return privacy.dp_sgd(MODEL, (X, Y), epsilon=50, epochs=1, **settings)(X)

    assert not outputs().equal(outputs())
    assert outputs(seed=1).equal(outputs(seed=1))
