"""oneDNN's linear layers against PyTorch's own."""

import pytest
import torch
from torch import nn

from advml.core.accelerate import kernels
from advml.domains.linear_layers import quick_linear_layers

pytestmark = pytest.mark.skipif(not kernels.has_onednn(torch.float32), reason="needs oneDNN")

WIDE, NARROW = torch.zeros(1, 256), torch.zeros(1, 8)


@pytest.fixture
def products(monkeypatch):
    calls, output = [], kernels.Product.output
    monkeypatch.setattr(kernels, "AVX512", True)
    monkeypatch.setattr(kernels.Product, "output", lambda *args: calls.append(1) or output(*args))
    return calls


def test_outputs_and_input_gradients_are_those_of_the_model(products):
    model = nn.Sequential(nn.Linear(256, 512), nn.ReLU(True), nn.Linear(512, 256, bias=False))
    x = torch.randn(20, 2, 256).transpose(0, 1).requires_grad_()
    with quick_linear_layers(WIDE, True):
        quick = model(x)
    assert len(products) == 2
    plain = model(x)
    torch.testing.assert_close(quick, plain)
    torch.testing.assert_close(*(torch.autograd.grad(y.square().sum(), x) for y in (quick, plain)))


@pytest.mark.parametrize(
    ("table", "enabled", "dtype"),
    [(WIDE, False, torch.float32), (NARROW, True, torch.float32), (WIDE, True, torch.float64)],
)
def test_other_cases_are_left_to_pytorch(products, table, enabled, dtype):
    with quick_linear_layers(table, enabled):
        nn.Linear(256, 512, dtype=dtype)(torch.ones(40, 256, dtype=dtype))
    assert not products


def test_without_avx512_every_product_is_left_to_pytorch(products, monkeypatch):
    monkeypatch.setattr(kernels, "AVX512", False)
    layer, x = nn.Linear(256, 512), torch.ones(40, 256)
    with quick_linear_layers(WIDE, True):
        assert torch.equal(layer(x), kernels.Product(layer.weight, layer.bias)(x))
    assert not products
