"""Counting a classifier's answers on noisy copies of its inputs."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from advml.core import checks, devices
from advml.core.accelerate.forward import ForwardOnly
from advml.core.logits import Reader, extreme_outputs, logit_reader
from advml.core.model import Function, Network, WrappedModel, wrapped
from advml.core.progress import Progress
from advml.core.threats import ThreatModel

MOST_SAMPLES = 10**7
"""The most noisy copies of one input. The exact binomial sums hold one term for each."""

REPEATS = 24
"""Calls that must agree before a model that seems to draw no random numbers gets whole batches."""

CHECK_EVERY = 32
"""One batch in this many is run again on the real model, to check its votes."""


@dataclass
class NoiseSampler:
    """Checked inputs, and a model that is ready to vote on noisy copies of them."""

    model: WrappedModel
    quick: Function
    """The model, or a quicker form of it that differs only by float32 rounding."""
    read: Reader
    x: Tensor
    sigma: float
    classes: int
    batch_size: int
    until_check: int = 0
    """How many more batches run before one is checked."""

    def votes(self, samples: int, x: Tensor | None = None) -> Tensor:
        """How often each class wins on ``samples`` new noisy copies, with a row for each input.

        The inputs are the sampler's own, unless ``x`` is given.
        """
        x = self.x if x is None else x
        counts = torch.zeros(len(x), self.classes, dtype=torch.int64, device=x.device)
        copies = len(x) * samples
        with Progress("Voting", copies) as progress:
            for first in range(0, copies, self.batch_size):
                last = min(first + self.batch_size, copies)
                rows = torch.arange(first, last, device=x.device) // samples
                clean = x[rows]
                if (answers := self.answers(clean + self.sigma * torch.randn_like(clean))) is None:
                    return self.votes(samples, x)
                counts.index_put_((rows, answers), torch.ones_like(rows), accumulate=True)
                progress.advance(len(rows))
        return counts

    def answers(self, noisy: Tensor) -> Tensor | None:
        """The class of each row, or ``None`` if the quicker form has just failed its check."""
        outputs = self.quick(noisy)
        top, answers = self.read(outputs).max(1)
        if top.isnan().any():  # or a broken model would be certified as a constant one
            raise ValueError(
                "The model returned NaN for a noisy input. Noise takes values outside "
                "their usual range: if the model fails on those, clamp them inside it."
            )
        if self.until_check <= 0 and len(noisy) > 1:
            if self.differs(noisy, outputs):
                self.use_real_model()
                return None
            if 2 * len(noisy) > self.batch_size:  # a few rows are too weak a check to count
                self.until_check = CHECK_EVERY
        self.until_check -= 1
        return answers

    def differs(self, noisy: Tensor, outputs: Tensor) -> bool:
        """Whether the real model gives some of these rows other outputs, in another batch."""
        kept = len(noisy) // 2
        again = self.model(torch.cat([noisy[:kept], noisy[kept:] / 2 - self.sigma]))
        return self.model.differ(again[:kept], outputs[:kept], 1e-4)

    def use_real_model(self) -> None:
        """Stop using the quicker form. If there is none, the votes are not independent."""
        if self.quick is self.model:
            raise ValueError(
                "The model's answer for one input depends on the others in its batch, or on the "
                "call, so its votes are not independent and a certificate would be false. Look for "
                "batch norm that ignores evaluation mode. If the model will always be given one "
                "input at a time, pass batch_size=1."
            )
        self.quick = self.model


@contextmanager
def sampling(
    network: Network, x: Any, sigma: float, seed: int | None, batch_size: int | None, fast: bool
) -> Iterator[NoiseSampler]:
    """Check the arguments, and keep the model in evaluation mode while it votes."""
    checks.positive(float(sigma), "sigma")
    with wrapped(network) as model:
        x = ThreatModel().checked(x, model.device, {"bounds": None}).x
        size = devices.batch_size(x, batch_size, most=2**14)
        with devices.seeded(seed, x.device):
            sample = x.new_zeros(8, *x.shape[1:]) + (x[0] if len(x) else 0)
            sample = (sample + sigma * torch.randn_like(sample))[:size]
            before = devices.random_state(x.device)
            outputs = model.first_call(sample)
            # A random model may draw once for a whole batch, which would be one vote, not many.
            draws = model.has_generator or devices.random_state(x.device) != before
            if draws or model.is_random(lambda: model(sample[:2]), REPEATS, REPEATS):
                size = 1
            read = logit_reader(outputs, extreme_outputs(model, sample))
            quick: Function = model
            if fast and size > 1:
                quick = ForwardOnly(model)
                quick(sample[:2])  # its first call only records, so the first votes are checked
            yield NoiseSampler(model, quick, read, x, sigma, read(outputs).shape[1], size)


def checked_samples(samples: int, alpha: float, name: str = "samples") -> int:
    """A number of noisy copies, for a statement that may be wrong with probability ``alpha``."""
    if not 0 < alpha < 0.5:
        raise ValueError(
            f"alpha is the chance of a wrong statement, between 0 and 0.5, and cannot be {alpha}. "
            "For 99.9% confidence, pass alpha=0.001."
        )
    if checks.count(samples, name) > MOST_SAMPLES:
        raise ValueError(f"{name} may be at most {MOST_SAMPLES:,}. More adds almost no radius.")
    return samples
