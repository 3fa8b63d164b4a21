"""DP-SGD: training with a guarantee of differential privacy, through Opacus."""

import copy
import secrets
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _NormBase
from torch.utils.data import DataLoader, TensorDataset

from advml.core import checks
from advml.core.devices import seeded
from advml.core.logits import as_classes
from advml.fitting import Classifier, minimise
from advml.poisoning.datasets import Data, tensors

IGNORED = -100
"""The label for which the cross-entropy is zero."""

_PLAIN_LAYERS = nn.Linear, nn.Conv1d, nn.Conv2d, nn.Conv3d, nn.GroupNorm, nn.LayerNorm, nn.Embedding
_EXPECTED = "Secure RNG|Optimal order|Full backward hook|.*encountered in (log|divide|exp)"


def dp_sgd(
    model: nn.Module,
    data: Data,
    *,
    epsilon: float,
    delta: float = 1e-5,
    epochs: int = 10,
    batch_size: int = 256,
    lr: float = 1e-2,
    clip: float = 1.0,
    seed: int | None = None,
) -> nn.Module:
    """Train a copy of a classifier with (ε, δ)-differential privacy (Abadi et al., 2016).

    Opacus samples the batches, clips each example's gradient and adds the noise. AdamW then takes
    the noisy gradient, with a one-cycle learning rate. The guarantee is for adding or removing one
    row, and takes the number of rows to be public. It does not cover a search for settings on the
    same data, or anything that the model already knows of it. The noise is not cryptographically
    secure: to publish a model, use Opacus directly with ``secure_mode=True``.

    It needs the extra ``privacy``.

    Args:
        model: A classifier, on the device where it is to be trained. Each layer must take the
            batch first, and be the only user of its weights. Batch normalisation must be frozen,
            and then runs in evaluation mode. Nothing else may combine the rows of a batch.
        data: The training set: a ``Dataset``, or a pair ``(x, y)``.
        epsilon: The most privacy that all the epochs together may spend. Smaller is more private.
        delta: The other parameter of the guarantee. It must be below one over the number of rows.
        epochs: Passes over the data, on average.
        batch_size: The mean size of a batch, at most. Large batches make the noise matter less.
        lr: The peak learning rate.
        clip: The largest L2 norm of one example's gradient.
        seed: Makes the training repeatable. The guarantee does not hold against anyone who can
            guess it. By default it comes from the operating system, whatever the seed of torch.

    Returns:
        The trained copy, in evaluation mode, with no trace of Opacus.
    """
    checks.counts(epochs=epochs, batch_size=batch_size)
    for name, value in {"epsilon": epsilon, "clip": clip, "lr": lr}.items():
        checks.positive(float(value), name)
    x, y = tensors(data)
    if not 0 < delta < 1 / len(x):
        raise ValueError(
            f"delta must be above 0 and below 1/{len(x):,}, or the guarantee would allow a whole "
            f"row to be published. Pass delta={0.1 / len(x):.0e}."
        )
    device = Classifier(model).weight.device
    seed = secrets.randbits(63) if seed is None else seed
    with torch.inference_mode(False), seeded(seed, device), warnings.catch_warnings():
        warnings.filterwarnings("ignore", _EXPECTED)
        private, engine = _private_copy(model)
        classifier = Classifier(private, fast=False)
        x, y = classifier.unpack((x, y))
        as_classes(y, classifier(x[:64])[:1].expand(len(y), -1), "The data")
        _check_rows_are_independent(private, x[:16])
        _check_layers_own_their_weights(private, x[:16])
        rows = DataLoader(TensorDataset(torch.arange(len(x))), batch_size)
        noise = _noise(epsilon, delta, 1 / len(rows), epochs * len(rows))

        def loss(batch: list[int], _: float) -> Any:
            if not batch:  # the accountant counts this step too, so it must still add noise
                return criterion(classifier(x[:1]), torch.full_like(y[:1], IGNORED))
            return criterion(classifier(x[batch]), y[batch])

        with _explaining_failures():
            _, optimiser, criterion, loader = engine.make_private(
                module=private,
                optimizer=torch.optim.AdamW(private.parameters(), lr, weight_decay=0),
                criterion=nn.CrossEntropyLoss(reduction="sum"),
                data_loader=rows,
                noise_multiplier=noise,
                max_grad_norm=clip,
                loss_reduction="sum",
                grad_sample_mode="ghost",  # finds each example's norm, and stores no gradient
            )
            batches = loader.batch_sampler
            minimise(loss, private, batches, lr=lr, epochs=epochs, optimiser=lambda _: optimiser)
        # Opacus leaves hooks on its copy, and norms of gradients to which no noise was added.
        result = copy.deepcopy(model)
        for new, learnt in zip(result.parameters(), private.parameters(), strict=True):
            new.detach().copy_(learnt.detach())
    return result.eval()


@contextmanager
def _explaining_failures() -> Iterator[None]:
    """Opacus's hooks fail in many ways on a model that runs without them, and few say why."""
    try:
        yield
    except (AttributeError, IndexError, RuntimeError) as error:
        if "memory" in str(error):
            raise
        raise ValueError(
            "Opacus could not find each example's gradient for this model. Each layer that is "
            "trained must be called exactly once in a pass, on a positional argument with one row "
            "for each example, and must have no buffers and share no weights. A linear layer's "
            "input may have at most 3 dimensions. Change any other layer, or freeze it with "
            "requires_grad_(False). Avoid inplace=True. "
            f"The error was: {error}"
        ) from error


class _Cloning(nn.Module):
    """A layer whose output may be changed in place, as ResNets do. Opacus's hooks forbid that."""

    def __init__(self, layer: nn.Module) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        output = self.layer(*args, **kwargs)
        return output.clone() if isinstance(output, Tensor) else output

    def __getattr__(self, name: str) -> Any:
        layer = super().__getattr__("layer")
        return layer if name == "layer" else getattr(layer, name)


class _Frozen(_Cloning):
    """A normalisation that keeps to its stored statistics, since a batch's would mix its rows."""

    def train(self, mode: bool = True) -> Self:
        return super().train(False)


def _private_copy(model: nn.Module) -> tuple[nn.Module, Any]:
    """A copy that Opacus can train, and its engine."""
    try:
        from opacus import PrivacyEngine
        from opacus.validators import ModuleValidator
    except ImportError as error:
        raise ImportError('DP-SGD needs Opacus: pip install "opacus>=1.6".') from error
    if any(hasattr(module, "autograd_grad_sample_hooks") for module in model.modules()):
        raise ValueError("The model has Opacus's hooks already. Pass one that it has not wrapped.")
    model = copy.deepcopy(model).train()
    if faults := ModuleValidator.validate(model):
        raise ValueError(
            "DP-SGD cannot train this model. To replace the layers that prevent it, pass "
            f"opacus.validators.ModuleValidator.fix(model). Opacus says: {faults[0]}"
        )
    for parent in list(model.modules()):
        for name, layer in list(parent.named_children()):
            if isinstance(layer, _PLAIN_LAYERS):
                setattr(parent, name, _Cloning(layer))
            elif isinstance(layer, _NormBase) and layer.track_running_stats:
                setattr(parent, name, _Frozen(layer).eval())
    return model, PrivacyEngine()


def _training_outputs(model: nn.Module, x: Tensor) -> Tensor:
    """The outputs of a spare copy of the model, with the same dropout in every call."""
    with seeded(0, x.device), torch.enable_grad():
        return Classifier(model.train(), fast=False).call(x.clone())


def _check_rows_are_independent(model: nn.Module, x: Tensor) -> None:
    """Clipping bounds the effect of a row only if that row changes no other row's gradient."""
    together = _training_outputs(copy.deepcopy(model), x).detach()
    for row in 0, -1:
        alone = _training_outputs(copy.deepcopy(model), x[row].expand_as(x)).detach()
        if (alone[row] - together[row]).abs().max() > 1e-3 * together.abs().max():
            raise ValueError(
                "The model's output for one row depends on the others in its batch, so the "
                "guarantee would not hold. Replace statistics of the batch, such as x.mean(0) or "
                "x.max(), by constants, and batch normalisation by nn.GroupNorm or nn.LayerNorm."
            )


def _check_layers_own_their_weights(model: nn.Module, x: Tensor) -> None:
    """Opacus clips only the gradient that passes through a call of the weight's own layer."""

    def freeze(layer: nn.Module, _: object) -> None:
        layer.requires_grad_(False)

    def thaw(layer: nn.Module, *_: object) -> None:
        for weight in layer.parameters():
            weight.requires_grad_(weight in trained)

    model = copy.deepcopy(model)
    trained = {weight for weight in model.parameters() if weight.requires_grad}
    for layer in _owners(model):
        layer.register_forward_pre_hook(freeze)
        layer.register_forward_hook(thaw)
    if _training_outputs(model, x).requires_grad:
        raise ValueError(
            "The model uses a layer's weight without calling that layer, as in x @ layer.weight. "
            "That gradient would not be clipped, so the guarantee would not hold. Give each use "
            "a layer of its own, or freeze that layer with requires_grad_(False)."
        )


def _owners(module: nn.Module) -> Iterator[nn.Module]:
    """The outermost modules that have weights of their own to train."""
    if any(weight.requires_grad for weight in module.parameters(recurse=False)):
        yield module
    else:
        for child in module.children():
            yield from _owners(child)


@lru_cache
def _noise(epsilon: float, delta: float, rate: float, steps: int) -> float:
    """The noise multiplier that spends at most this budget, by Rényi accounting."""
    from opacus.accountants.utils import get_noise_multiplier

    orders = [1 + 0.1 * 1.15**power for power in range(20)] + [int(3 * 1.2**k) for k in range(30)]
    budget = {"target_epsilon": epsilon, "target_delta": delta, "epsilon_tolerance": epsilon / 100}
    try:
        return get_noise_multiplier(**budget, sample_rate=rate, steps=steps, alphas=orders)
    except ValueError as error:
        raise ValueError(
            f"epsilon={epsilon:g} is too small: the accountant finds no amount of noise that gives "
            f"it with delta={delta:g}. Raise epsilon. Usual values are from 1 to 10."
        ) from error
