"""A quicker form of a model, made without touching it.

The model's own Python runs on every pass, hooks and all. What changes is the torch calls that it
makes: a :class:`~torch.overrides.TorchFunctionMode` catches them, and swaps in quicker ones with
the same meaning. Each swap is checked against the recording. A model that takes another path, as
one that branches on its input may, is run as it is from then on.
"""

from collections import Counter
from collections.abc import Callable
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.utils.fusion import fuse_conv_bn_weights
from torch.overrides import TorchFunctionMode

from advml.core.accelerate import kernels
from advml.core.accelerate.recording import SHAPE_READERS, Call, Recording

RELUS = F.relu, torch.relu, Tensor.relu
MEANS = Tensor.mean, F.adaptive_avg_pool2d

SMALL_STEM = 0.1
"""A first layer with less than this fraction of the work costs little more in float32."""


@dataclass
class Shortcut:
    """A call that followed a layer in the recording, and what to do instead of it."""

    recorded: Call
    run: Callable[..., Tensor]


class Diverged(BaseException):  # so that a model's own `except Exception` cannot swallow it
    """The model has left the path that was recorded."""


class Unfinished(Tensor):
    """Stands for a layer's output whose shortcuts are still to come. Any other use is an error."""

    value: Tensor
    shortcuts: list[Shortcut]
    used = False

    @classmethod
    def __torch_function__(cls, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in SHAPE_READERS:
            return func(args[0].value, *args[1:], **kwargs or {})
        raise Diverged


@dataclass
class Layer:
    """A convolution or a linear layer, made ready once for all of an attack's passes."""

    weight: Tensor
    bias: Tensor | None
    kernel: kernels.Kernel | None
    shortcuts: list[Shortcut]
    recorded: Call

    @property
    def is_pooled(self) -> bool:
        """Whether its shortcuts end in a max pool."""
        return any(shortcut.run is _pool_then_relu for shortcut in self.shortcuts)


def prepare(layer: Call, dtype: torch.dtype) -> Layer:
    """Fold, cast and lay out the weights of one recorded call."""
    weight, bias = layer.args[1:3]
    call, shortcuts = layer, []
    norm = call.sole_reader(F.batch_norm) if call.function is F.conv2d else None
    if norm and not norm.kwargs["training"]:
        affine = (norm.kwargs[name] for name in ("eps", "weight", "bias"))
        weight, bias = fuse_conv_bn_weights(weight, bias, *norm.args[1:3], *affine)
        shortcuts.append(Shortcut(norm, _skip))
        call = norm
    if relu := call.sole_reader(*RELUS):
        if pool := relu.sole_reader(F.max_pool2d):  # they commute, and pooling first leaves less
            shortcuts += [Shortcut(relu, _skip), Shortcut(pool, _pool_then_relu)]
        else:
            shortcuts.append(Shortcut(relu, _relu_in_place))
    layout = torch.channels_last if weight.ndim == 4 else torch.contiguous_format
    weight = weight.detach().to(dtype, memory_format=layout, copy=True)
    bias = None if bias is None else bias.detach().to(dtype)
    return Layer(weight, bias, _kernel(layer, weight, bias), shortcuts, layer)


def _kernel(call: Call, weight: Tensor, bias: Tensor | None) -> kernels.Kernel | None:
    """A quicker way to run this layer, if there is one."""
    onednn = torch.backends.mkldnn.enabled and kernels.has_onednn(weight.dtype)
    match call.args[3:], weight.shape:
        case [(stride, across), (padding, sides), (1, 1), 1], (_, 1 | 3, height, width):
            if (stride, padding, height) == (across, sides, width):
                return kernels.Stem(weight, bias, stride, padding)
        case [(_, _) as stride, (padding, sides), (1, 1), groups], (_, _, height, width) if onednn:
            if padding < height and sides < width:
                return kernels.Packed(weight, bias, stride, (padding, sides), groups)
        case [], (_, _) if onednn and weight.dtype == torch.float32:
            return kernels.Product(weight, bias)
    return None


class Rewritten(TorchFunctionMode):
    """The model with batch norm folded in, channels last, and its layers in ``dtype``."""

    def __init__(
        self, model: Callable[..., Tensor], recording: Recording, dtype: torch.dtype
    ) -> None:
        super().__init__()
        self.model, self.recording, self.dtype = model, recording, dtype
        calls = recording.layers
        uses = Counter(id(call.args[1]) for call in calls)
        # bfloat16 logits are too coarse to show a small margin, so the last layer keeps its type.
        kept = {*calls[-1:], *filter(_is_strided_and_narrow, calls)}
        self.layers = {
            id(call.args[1]): prepare(call, call.args[1].dtype if call in kept else dtype)
            for call in calls
            if uses[id(call.args[1])] == 1
        }
        stem = self.layers.get(id(calls[0].args[1])) if calls and dtype != torch.float32 else None
        if stem and stem.is_pooled and stem.recorded.work < SMALL_STEM * recording.work:
            # bfloat16 makes ties in a pool, and the gradient then goes to the wrong pixels.
            stem = self.layers[id(calls[0].args[1])] = prepare(calls[0], torch.float32)
            stem.shortcuts[-1].run = partial(_pool_then_relu, dtype=dtype)
        self.diverged = False

    def updated(self, model: Callable[..., Tensor]) -> "Rewritten":
        """The same form of the same network, with the values that its weights have now."""
        return Rewritten(model, self.recording, self.dtype)

    def __call__(self, x: Tensor, /, **extra: Any) -> Tensor:
        if not self.diverged:
            with (
                suppress(Diverged),
                torch.autocast("cpu", enabled=self.dtype == torch.bfloat16),
                self,
            ):
                return self.model(x, **extra)
            self.diverged = True
        return self.model(x, **extra)

    def __torch_function__(self, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func in (F.conv2d, F.linear) and len(args) >= 3 and id(args[1]) in self.layers:
            layer = self.layers[id(args[1])]
            if not layer.recorded.matches(func, args, kwargs):
                raise Diverged
            return _unfinished(self._run(layer, func, args, kwargs), layer.shortcuts)
        if args and type(args[0]) is Unfinished and func not in SHAPE_READERS:
            shortcut, *later = args[0].shortcuts
            if not shortcut.recorded.matches(func, args, kwargs) or args[0].used:
                raise Diverged
            args[0].used = True
            return _unfinished(shortcut.run(args[0].value, *args[1:], **kwargs), later)
        if func is Tensor.view and len(args) > 1 and not isinstance(args[1], torch.dtype):
            return args[0].reshape(*args[1:])  # view() refuses to flatten channels-last tensors
        if func in MEANS and _is_spatial_mean(func, args, kwargs):
            return kernels.spatial_mean(args[0])
        if self.dtype == torch.bfloat16:
            if func is F.scaled_dot_product_attention and _unmasked(args, kwargs):
                return kernels.attention(*args, scale=kwargs.get("scale"))  # type: ignore[misc]
            if func is F.multi_head_attention_forward:
                with sdpa_kernel(SDPBackend.MATH):
                    return func(*args, **kwargs)
        return func(*args, **kwargs)

    def _run(self, layer: Layer, func: Any, args: Any, kwargs: Any) -> Tensor:
        x = args[0].to(layer.weight.dtype)
        lowered = layer.weight.dtype == self.dtype
        with nullcontext() if lowered else torch.autocast("cpu", enabled=False):
            if layer.kernel is not None:
                return layer.kernel(x)
            return func(x, layer.weight, layer.bias, *args[3:], **kwargs)


def _is_strided_and_narrow(call: Call) -> bool:
    """In bfloat16, the gradient of a strided depthwise convolution has no optimised kernel."""
    match call.args[3:]:
        case [stride, _, _, int(groups)]:
            return groups > 1 and call.args[1].shape[1] % 4 != 0 and stride not in (1, (1, 1))
    return False


def _unfinished(value: Tensor, shortcuts: list[Shortcut]) -> Tensor:
    if not shortcuts:
        return value
    stand_in = value.detach().as_subclass(Unfinished)
    stand_in.value, stand_in.shortcuts = value, shortcuts
    return stand_in


def _skip(x: Tensor, *_: Any, **__: Any) -> Tensor:
    return x


def _relu_in_place(x: Tensor, *_: Any, **__: Any) -> Tensor:
    return x.relu_()


def _pool_then_relu(*args: Any, dtype: torch.dtype | None = None, **kwargs: Any) -> Tensor:
    return F.max_pool2d(*args, **kwargs).to(dtype).relu()


def _is_spatial_mean(func: Any, args: Any, kwargs: Any) -> bool:
    """Whether this is the mean of each channel, as in squeeze-and-excitation, with a gradient."""
    match args:
        case [Tensor(ndim=4, requires_grad=True), (2, 3) | (-2, -1)] if func is Tensor.mean:
            return bool(kwargs == {"keepdim": True})
        case [Tensor(ndim=4, requires_grad=True), 1 | (1, 1)]:
            return func is F.adaptive_avg_pool2d
    return False


def _unmasked(args: Any, kwargs: Any) -> bool:
    unusual = (value for name, value in kwargs.items() if name != "scale")
    return len(args) == 3 and not any(isinstance(value, Tensor) or value for value in unusual)
