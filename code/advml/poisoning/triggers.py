"""The marks that activate a backdoor."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import torch
from torch import Tensor

from advml.core import checks
from advml.core.rows import owned

FAINT = 16
"""Images with values this many times as large as a black and white pattern are in other units."""


@dataclass(frozen=True, repr=False, eq=False)
class Trigger:
    """A function that turns a batch ``x`` into ``(1 - mask) * x + mask * pattern``.

    Both tensors broadcast to the shape of one input. :meth:`patch` and :meth:`blended` make
    triggers for images in [0, 1], unless they are given other ``bounds``.
    """

    mask: Tensor
    """How much of each value the trigger replaces, from 0 to 1."""
    pattern: Tensor
    """What replaces it, in the units of the inputs."""
    full_range: bool = field(default=False, kw_only=True)
    """Whether the pattern is meant to be black and white. Far larger inputs are then refused."""

    def __post_init__(self) -> None:
        for name in "mask", "pattern":
            if not isinstance(value := getattr(self, name), Tensor):
                object.__setattr__(self, name, owned(value, None))
        if not ((self.mask >= 0) & (self.mask <= 1)).all():
            raise ValueError("A trigger's mask, or its opacity, must lie between 0 and 1.")

    @classmethod
    def patch(
        cls,
        shape: Sequence[int],
        size: int = 3,
        at: tuple[int, int] | None = None,
        *,
        bounds: tuple[float, float] = (0, 1),
    ) -> Self:
        """A small chequered square, as in BadNets (Gu et al., 2017).

        Args:
            shape: The shape of one image, ``(channels, height, width)``.
            size: The side of the square, in pixels.
            at: The row and column of its first pixel. By default it is one pixel away from the
                bottom right corner.
            bounds: The values of black and white, such as ``(0, 255)``.
        """
        _, height, width = _image_shape(shape)
        size = checks.count(size, "size")
        top, left = (height - size - 1, width - size - 1) if at is None else at
        if not (0 <= top <= height - size and 0 <= left <= width - size):
            raise ValueError(
                f"A square of {size} pixels at {(top, left)} does not fit in an image of {height} "
                f"by {width}. The shape has channels first, and at= counts from the top left."
            )
        mask = torch.zeros(1, height, width)
        mask[:, top : top + size, left : left + size] = 1
        white = (torch.arange(height)[:, None] + torch.arange(width) - top - left) % 2 == 0
        return cls(mask, _scaled(mask * white, bounds).repeat(shape[0], 1, 1), full_range=True)

    @classmethod
    def blended(
        cls,
        shape: Sequence[int],
        opacity: float = 0.15,
        seed: int = 0,
        *,
        bounds: tuple[float, float] = (0, 1),
    ) -> Self:
        """A faint pattern of random pixels over the whole image (Chen et al., 2017).

        Args:
            shape: The shape of one image, ``(channels, height, width)``.
            opacity: The weight of the pattern. No value changes by more than this
                fraction of the range.
            seed: Chooses the pattern.
            bounds: As for :meth:`patch`.
        """
        pattern = torch.rand(_image_shape(shape), generator=torch.Generator().manual_seed(seed))
        mask = torch.full_like(pattern[:1], opacity)
        return cls(mask, _scaled(pattern.round(), bounds), full_range=True)

    def __call__(self, x: Tensor) -> Tensor:
        x = checks.inputs(x, None)
        if self.full_range and x.numel() and x.max() > FAINT * float(self.pattern.abs().max()):
            raise ValueError(
                f"The images have values up to {x.max():g}, but this trigger's white is "
                f"{self.pattern.max():g}, so it would be all black. Divide the images by 255, or "
                "make the trigger with bounds=(0, 255)."
            )
        try:
            return x.lerp_(self.pattern.to(x), self.mask.to(x))
        except RuntimeError:
            raise ValueError(
                f"A trigger of shape {tuple(self.pattern.shape)} does not fit a batch of shape "
                f"{tuple(x.shape)}. Make it for the shape of one input, x.shape[1:]."
            ) from None

    def __repr__(self) -> str:
        return f"Trigger(shape {tuple(self.pattern.shape)}, mask of size {self.mask.sum():.3g})"


def _scaled(pattern: Tensor, bounds: tuple[float, float]) -> Tensor:
    low, high = map(float, bounds)
    checks.positive(high - low, "The width of bounds")
    return low + (high - low) * pattern


def _image_shape(shape: Sequence[int]) -> tuple[int, ...]:
    if len(shape) != 3:
        raise ValueError(
            "shape must be that of one image, (channels, height, width), such as x.shape[1:]. "
            "For other data, build Trigger(mask, pattern)."
        )
    return tuple(shape)
