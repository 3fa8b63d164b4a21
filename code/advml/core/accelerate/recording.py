"""Watching one forward pass, to learn how a model's layers feed one another."""

import operator
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch.nn.functional as F
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

SHAPE_READERS = Tensor.dim, Tensor.size, Tensor.ndim.__get__  # type: ignore[attr-defined]


@dataclass(eq=False)
class Call:
    """One torch call in a forward pass, and the calls that read its result."""

    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    result: Any
    readers: list["Call"] = field(default_factory=list)

    @property
    def work(self) -> int:
        """The multiplications in a convolution or a linear layer."""
        return int(self.result.numel() * self.args[1].shape[1:].numel())

    def matches(self, func: Any, args: Any, kwargs: Any) -> bool:
        """Whether this is the same call again, apart from its input: same weights and settings."""
        if func is not self.function or len(args) != len(self.args) or [*kwargs] != [*self.kwargs]:
            return False
        now, then = (*args[1:], *kwargs.values()), (*self.args[1:], *self.kwargs.values())
        return all(map(operator.is_, now, then)) or all(map(_same, now, then))

    def sole_reader(self, *functions: Callable[..., Any]) -> "Call | None":
        """The one call that reads this result, if there is only one and it is of this kind."""
        if len(self.readers) == 1 and self.readers[0].function in functions:
            return self.readers[0]
        return None


class Recording(TorchFunctionMode):
    """Notes every torch call made inside a ``with`` block."""

    def __init__(self) -> None:
        super().__init__()
        self.calls: list[Call] = []
        self.makers: dict[int, Call] = {}

    def __torch_function__(self, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        result = func(*args, **kwargs)
        if func not in SHAPE_READERS:
            call = Call(func, args, kwargs, result)
            self.calls.append(call)
            for argument in *args, *kwargs.values():
                for value in argument if isinstance(argument, list | tuple) else [argument]:
                    if id(value) in self.makers:
                        self.makers[id(value)].readers.append(call)
            if isinstance(result, Tensor):
                self.makers[id(result)] = call
        return result

    @property
    def layers(self) -> list[Call]:
        """The convolutions and linear layers whose weights are stored, not computed."""
        return [
            call
            for call in self.calls
            if call.function in (F.conv2d, F.linear)
            and len(call.args) >= 3
            and isinstance(call.args[1], nn.Parameter)
            and isinstance(call.args[2], nn.Parameter | None)
        ]

    @property
    def work(self) -> int:
        """The multiplications in those layers."""
        return sum(call.work for call in self.layers)


def _same(one: Any, other: Any) -> bool:
    if isinstance(one, Tensor) or isinstance(other, Tensor):
        return one is other
    return bool(one == other)
