"""A second device, simulated on the CPU, that is as strict as a real one.

Its tensors do not mix with the CPU's, cannot become NumPy arrays, and cannot be float64, as on
Apple's GPU. It has a random state of its own. Importing this changes torch for the whole process.
"""

import torch
from torch.utils.backend_registration import (
    _DummyBackendModule,
    _setup_privateuseone_for_python_backend,
)

aten = torch.ops.aten
CPU, GENERATOR = torch.device("cpu"), torch.Generator()


class Backend(_DummyBackendModule):
    def manual_seed(self, seed):
        GENERATOR.manual_seed(seed)

    manual_seed_all = manual_seed

    def get_rng_state(self, device=None):
        return GENERATOR.get_state()

    def set_rng_state(self, state, device=None):
        GENERATOR.set_state(state)

    def get_amp_supported_dtype(self):
        return [torch.float16]


_setup_privateuseone_for_python_backend("sim", Backend())
torch.autograd.set_multithreading_enabled(False)
DEVICE = torch.device("sim", 0)
INDEXING = aten.index.Tensor, aten.index_put_.default, aten.index_put.default
TRANSFERS = aten.copy_.default, aten._to_copy.default


class Remote(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, values):
        if values.dtype == torch.float64:
            raise TypeError("This device has no float64.")
        layout = values.shape, values.stride(), values.storage_offset()
        self = cls._make_wrapper_subclass(cls, *layout, dtype=values.dtype, device=DEVICE)
        self.values_on_cpu = values
        return self

    def __init__(self, values):
        pass

    def __repr__(self):
        return f"Remote({self.values_on_cpu})"

    def __format__(self, spec):
        return format(self.values_on_cpu, spec)

    def __deepcopy__(self, memo):
        copy = self.detach().clone().requires_grad_(self.requires_grad)
        return torch.nn.Parameter(copy, self.requires_grad) if hasattr(self, "_is_param") else copy

    def tolist(self):
        return self.values_on_cpu.tolist()

    @classmethod
    def __torch_dispatch__(cls, func, _, args=(), kwargs=None):
        return run(func, *args, **kwargs or {})


def mapped(function, value):
    """Apply a function to each tensor in lists and tuples. Torch's pytree takes far longer."""
    if isinstance(value, list | tuple):
        return type(value)([mapped(function, each) for each in value])
    return function(value) if isinstance(value, torch.Tensor) else value


def run(func, *args, **kwargs):
    """Do on the CPU what was asked of the device, having checked that the device would allow it."""

    def check(tensor):
        if tensor.is_cpu and (tensor.ndim or (tensor is args[0] and func._schema.is_mutable)):
            raise RuntimeError(f"{func} expected all tensors to be on the same device.")

    checked = [args[0], *args[2:]] if func in INDEXING or "index_put" in func.__name__ else args
    if func not in TRANSFERS:
        mapped(check, [*checked, *kwargs.values()])
    leaving = kwargs.get("device") is not None and kwargs["device"].type == "cpu"
    if "device" in kwargs:
        kwargs["device"] = CPU
    if kwargs.get("generator") is not None and not leaving:
        raise RuntimeError(f"{func} was given a generator of the CPU.")
    plain, values = mapped(lambda t: getattr(t, "values_on_cpu", t), (args, [*kwargs.values()]))
    options = dict(zip(kwargs, values, strict=True))
    if torch.Tag.nondeterministic_seeded in func.tags and not leaving:
        with torch.random.fork_rng([], device_type="cuda"):
            torch.set_rng_state(GENERATOR.get_state())
            result = func(*plain, **options)
            GENERATOR.set_state(torch.get_rng_state())
    else:
        result = func(*plain, **options)
    if "out" in kwargs:
        return resized(kwargs["out"])
    alias = func._schema.returns[0].alias_info if isinstance(result, torch.Tensor) else None
    if alias is not None and alias.is_write:
        return resized(args[0])
    return result if leaving else mapped(Remote, result)


def resized(tensor):
    """Keep a tensor's own record of its shape true, after an operation in place."""
    values = getattr(tensor, "values_on_cpu", tensor)
    if (values.shape, values.stride()) != (tensor.shape, tensor.stride()):
        with torch._C._DisableTorchDispatch():
            tensor.data = Remote(values)
    return tensor


LIBRARY = torch.library.Library("aten", "IMPL", "PrivateUse1")
for factory in aten.empty.memory_format, aten.empty_strided.default:
    LIBRARY.impl(factory, lambda *args, f=factory, **kwargs: run(f, *args, **kwargs))
LIBRARY.impl("_copy_from", lambda source, to, *_: run(aten.copy_.default, to, source))
