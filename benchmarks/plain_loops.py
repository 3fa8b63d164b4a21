"""Methods that none of our peers has, each as a user would write it from its paper."""

from collections.abc import Callable, Sequence
from typing import Any

import gymnasium as gym
import torch
import torch.nn.functional as F
from torch import Tensor, nn


def pgd(
    loss: Callable[[Tensor], Tensor],
    x: Tensor,
    eps: float,
    steps: int,
    bounds: tuple[float, float] = (0, 1),
    step_size: float | None = None,
) -> Tensor:
    """Descend under L∞ from a random start. By default the steps are those of the peers' PGD."""
    size = step_size or eps * max(2.5 / steps, 0.1)
    delta = eps * (2 * torch.rand_like(x) - 1)
    for _ in range(steps):
        point = (x + delta).clamp(*bounds).requires_grad_()
        (g,) = torch.autograd.grad(loss(point).sum(), point)
        delta = (point.detach() - x - size * g.sign()).clamp(-eps, eps)
    return (x + delta).clamp(*bounds)


def hiding_patch(
    model: nn.Module,
    x: Tensor,
    y: Tensor,
    placement: Any,
    area: float,
    side: int,
    steps: int,
    lr: float,
) -> Tensor:
    """Adam on the highest score of each object's class (Thys et al., 2019), with our pasting."""
    image = torch.full((3, side, side), 0.5, requires_grad=True)
    optimiser = torch.optim.Adam([image], lr, amsgrad=True)
    for _ in range(steps):
        rows = torch.randint(len(x), (8,))
        outputs = model(placement[rows](x[rows], image, torch.ones(1, side, side), area))
        scores = (outputs[..., 4:5].sigmoid() * outputs[..., 5:].softmax(2)).amax(1)
        labels = y[rows, :, 4].long()
        loss = scores.gather(1, labels.clamp(min=0))[labels >= 0].sum()
        (image.grad,) = torch.autograd.grad(loss, image)
        optimiser.step()
        image.data.clamp_(0, 1)
    return image.detach()


def smoothed_pgd(
    model: nn.Module, x: Tensor, y: Tensor, sigma: float, eps: float, draws: int, steps: int
) -> Tensor:
    """L2 PGD on the mean probability under noise (Salman et al., 2019)."""
    delta = torch.zeros_like(x)
    for _ in range(steps):
        noisy = (point := (x + delta).requires_grad_()) + sigma * torch.randn(draws, *x.shape)
        mean = model(noisy.flatten(0, 1)).softmax(1).unflatten(0, (draws, -1)).mean(0)
        (g,) = torch.autograd.grad(F.nll_loss(mean.clamp(min=1e-20).log(), y), point)
        delta = delta + 2 * eps / steps * F.normalize(g.flatten(1), eps=1e-30).view_as(x)
        delta = (x + delta.renorm(2, 0, eps)).clamp(0, 1) - x
    return x + delta


def play(policy: nn.Module, env: str, eps: float, episodes: int, steps: int) -> Tensor:
    """The reward of each episode from our starts, with PGD towards the worst action."""
    rewards, game = torch.zeros(episodes), gym.make(env)
    for episode, state in enumerate(gym.make_vec(env, episodes).reset(seed=0)[0]):
        game.reset()
        game.unwrapped.state, over = state, False  # type: ignore[attr-defined]
        while not over:
            x = torch.tensor(state)[None]
            worst = policy(x).argmin(1)

            def loss(seen: Tensor, worst: Tensor = worst) -> Tensor:
                return F.cross_entropy(policy(seen), worst)

            seen = pgd(loss, x, eps, steps, (-torch.inf, torch.inf))
            state, reward, *ended, _ = game.step(int(policy(seen).argmax()))
            rewards[episode] += float(reward)
            over = any(ended)
    return rewards


def neural_cleanse(model: nn.Module, x: Tensor, classes: int, steps: int) -> Tensor:
    """The mask and the pattern for each class in turn (Wang et al., 2019)."""
    triggers = []
    for target in range(classes):
        w, c = torch.zeros(2, *x.shape[1:], requires_grad=True), 1e-3
        optimiser = torch.optim.Adam([w], 0.3, betas=(0.5, 0.9))
        for _ in range(steps):
            (mask, pattern), batch = w.sigmoid(), x[torch.randint(len(x), (32,))]
            logits = model(batch.lerp(pattern, mask))
            loss = -logits.log_softmax(1)[:, target].mean() + c * mask.sum()
            (w.grad,) = torch.autograd.grad(loss, w)
            optimiser.step()
            c *= 1.1 if (logits.argmax(1) == target).float().mean() > 0.9 else 1 / 1.1
        triggers.append(w.detach().sigmoid())
    return torch.stack(triggers)


def invert_gradient(
    model: nn.Module, gradient: Sequence[Tensor], shape: Sequence[int], y: Tensor, steps: int
) -> Tensor:
    """Adam on the signs of the gradient of the cosine loss (Geiping et al., 2020)."""
    wanted = torch.cat([part.flatten() for part in gradient])
    x = (0.4 + 0.2 * torch.rand(*shape)).requires_grad_()
    optimiser = torch.optim.Adam([x], 0.1)
    drops = [steps * eighths // 8 for eighths in (3, 5, 7)]
    schedule = torch.optim.lr_scheduler.MultiStepLR(optimiser, drops)
    for _ in range(steps):
        loss = F.cross_entropy(model(x), y)
        parts = torch.autograd.grad(loss, [*model.parameters()], create_graph=True)
        cosine = F.cosine_similarity(torch.cat([part.flatten() for part in parts]), wanted, dim=0)
        variation = x.diff(dim=2).abs().mean() + x.diff(dim=3).abs().mean()
        x.grad = torch.autograd.grad(0.1 * variation - cosine, x)[0].sign()
        optimiser.step()
        schedule.step()
        x.data.clamp_(0, 1)
    return x.detach()
