"""Quicker float32 linear layers for models of text, whose inputs are tokens."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from advml.core.accelerate import kernels

LEAST_WIDTH = 256
"""A model with narrower embeddings spends most of its time outside its matrix products."""


def is_wide_on_cpu(table: Tensor) -> bool:
    """Whether a model with this table of embeddings gains from quicker matrix products."""
    return table.shape[1] >= LEAST_WIDTH and table.is_cpu and table.dtype == torch.float32


def quick_linear_layers(table: Tensor, enabled: bool) -> AbstractContextManager[Any]:
    """A block in which oneDNN runs the linear layers. Their weights get no gradient."""
    wanted = enabled and kernels.AVX512 and is_wide_on_cpu(table) and torch.backends.mkldnn.enabled
    return _Products() if wanted and kernels.has_onednn(torch.float32) else nullcontext()


class _Products(TorchFunctionMode):
    def __torch_function__(self, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is F.linear and len(args) == 3 and _is_plain(*args):
            x, weight, bias = args
            product = kernels.Product(weight.detach(), None if bias is None else bias.detach())
            # With more dimensions the kernel returns a view, which may not be written in place.
            return product(x.reshape(-1, x.shape[-1])).view(*x.shape[:-1], len(weight))
        return func(*args, **kwargs or {})


def _is_plain(x: Tensor, weight: Tensor, bias: Tensor | None) -> bool:
    """Whether a layer runs in float32 on a CPU, with weights that are stored, not computed."""
    stored = type(weight) is nn.Parameter and (bias is None or type(bias) is nn.Parameter)
    single = x.dtype == weight.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    return stored and single and x.is_cpu and weight.ndim == 2
