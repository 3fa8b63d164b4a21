"""Changing a model or a global setting for a while, and restoring it afterwards.

Threads may share a model. So the first to need a change makes it, and the last undoes it.
"""

import threading
from collections import Counter
from collections.abc import Callable, Hashable
from contextlib import AbstractContextManager, ExitStack
from typing import Any, Self

import torch
from torch import nn

_lock = threading.RLock()
_changes: dict[Hashable, tuple[ExitStack, Any]] = {}
_users: Counter[Hashable] = Counter()


def hold(until: ExitStack, key: Hashable, change: Callable[[], AbstractContextManager]) -> Any:
    """Keep ``change()`` entered until every stack that holds this ``key`` has closed."""
    with _lock:
        if key not in _changes:
            stack = ExitStack()
            _changes[key] = stack, stack.enter_context(change())
        _users[key] += 1
        until.callback(_release, key)
        return _changes[key][1]


def hold_evaluating(until: ExitStack, module: nn.Module) -> "Evaluating | None":
    """Keep a module in evaluation mode, unless it is already and has nothing to restore."""
    with _lock:
        if getattr(module, "training", False) or module._buffers or id(module) in _changes:
            return hold(until, id(module), lambda: Evaluating(module))
        return None


def _release(key: Hashable) -> None:
    with _lock:
        _users[key] -= 1
        if not _users[key]:
            del _users[key]
            _changes.pop(key)[0].close()


def override(owner: object, name: str, value: object, stack: ExitStack | None = None) -> ExitStack:
    """Set an attribute until the stack closes."""
    stack = stack or ExitStack()
    stack.callback(setattr, owner, name, getattr(owner, name))
    setattr(owner, name, value)
    return stack


def without_tf32() -> ExitStack:
    """Make float32 mean float32. By default, NVIDIA GPUs convolve with 10 bits of mantissa."""
    stack, backends = ExitStack(), torch.backends
    try:
        if (precision := torch.get_float32_matmul_precision()) != "highest":
            stack.callback(torch.set_float32_matmul_precision, precision)
            torch.set_float32_matmul_precision("highest")
        override(backends.cudnn, "allow_tf32", False, stack)
    except RuntimeError:  # torch has two sets of switches, and the user has used the other
        for owner in backends.cuda.matmul, backends.cudnn.conv:  # type: ignore[attr-defined]
            override(owner, "fp32_precision", "ieee", stack)
    return stack


class Evaluating:
    """Puts one module in evaluation mode, and restores its mode and buffers on leaving."""

    def __init__(self, module: nn.Module) -> None:
        self.module, self.training = module, getattr(module, "training", False)
        self.buffers = [
            (name, buffer, buffer.clone())
            for name, buffer in module.named_buffers(recurse=False)
            if not (
                nn.parameter.is_lazy(buffer) or buffer.is_meta or buffer.layout != torch.strided
            )
        ]

    def __enter__(self) -> Self:
        if self.training:
            self.module.training = False  # eval() may have been given side effects
        return self

    def __exit__(self, *_: object) -> None:
        if self.training:
            self.module.training = True
        self.restore_buffers()

    def restore_buffers(self) -> None:
        """Undo what a forward pass wrote, as the observers of quantisation-aware training do."""
        for name, buffer, saved in self.buffers:
            if (current := self.module._buffers[name]) is buffer and buffer.equal(saved):
                continue
            # A replacement of another size is a cache that has grown, and the module relies on it.
            if current is not buffer and getattr(current, "shape", None) == saved.shape:
                setattr(self.module, name, buffer)
            if buffer.shape != saved.shape:
                buffer.data = saved.clone()
            elif not buffer.equal(saved):
                buffer.data.copy_(saved)
