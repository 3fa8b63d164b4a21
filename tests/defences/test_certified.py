"""Certified training, against plain interval arithmetic and against ordinary training."""

from unittest.mock import Mock

import pytest
import torch
from torch import nn

import advml
from advml.core.model import WrappedModel
from advml.defences import certified, certified_training
from advml.defences.certified import worst_logits
from advml.fitting import Shuffled
from advml.verification.layers import Interval
from advml.verification.tracing import record


def test_the_worst_logits_of_a_linear_model_are_at_the_corners():
    torch.manual_seed(0)
    model, y = nn.Linear(2, 3), torch.tensor([0, 2])
    box = Interval(-torch.ones(2, 2), torch.ones(2, 2))
    logits = model(torch.cartesian_prod(*2 * [torch.tensor([-1.0, 1])]))
    expected = torch.stack([(logits - logits[:, [label]]).amax(0) for label in y])
    found = worst_logits(record(WrappedModel(model), box.lower, training=True), box, y)
    assert torch.allclose(found, expected, atol=1e-6)


@pytest.mark.parametrize("extra", [nn.Dropout(), nn.BatchNorm1d(16)])
def test_certified_training_gives_up_features_that_cannot_be_certified(extra):
    torch.manual_seed(0)
    y = torch.arange(400) % 2
    x = 0.45 + 0.1 * y[:, None] + 0.02 * torch.randn(400, 20)
    x[:, 0] = y  # the only feature that a budget of 0.2 cannot reverse
    model = nn.Sequential(nn.Linear(20, 16), extra, nn.ReLU(), nn.Linear(16, 2))
    loader, before = Shuffled(x[:300], y[:300], 100), model[0].weight.clone()
    accuracy = []
    for eps in 0, 0.2:
        trained = certified_training(model, loader, eps=eps, epochs=25, lr=0.05, seed=0)
        found = advml.verify(trained, x[300:], y[300:], eps=0.2, method="ibp")
        accuracy.append(found.certified_accuracy)
    assert accuracy[0] < 0.5
    assert accuracy[1] > 0.95
    assert torch.equal(model[0].weight, before)


class Rescaled(nn.Linear):
    def forward(self, x):
        return super().forward(x) / self.weight.detach().abs().max()


@pytest.mark.parametrize(
    ("layer", "recordings"),
    [
        (nn.Linear, 3),
        (Rescaled, 8),
        (lambda *sizes: nn.utils.parametrizations.orthogonal(nn.Linear(*sizes)), 8),
    ],
)
def test_a_graph_is_used_again_only_if_that_changes_nothing(layer, recordings, monkeypatch):
    torch.manual_seed(0)
    model = nn.Sequential(layer(5, 8), nn.ReLU(), nn.Linear(8, 2))
    loader = Shuffled(torch.rand(40, 5), torch.arange(40) % 2, 10)
    monkeypatch.setattr(certified, "record", counted := Mock(wraps=record))
    trained = certified_training(model, loader, eps=0.1, epochs=2, seed=0)
    assert counted.call_count == recordings
    monkeypatch.setattr(certified, "_shares_weights", lambda _: False)
    expected = certified_training(model, loader, eps=0.1, epochs=2, seed=0)
    assert all(map(torch.equal, trained.parameters(), expected.parameters()))
