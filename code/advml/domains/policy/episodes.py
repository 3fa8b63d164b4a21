"""Playing episodes, many at once, while an attacker edits each observation."""

import warnings
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from typing import Any, Self

import gymnasium as gym
import numpy as np
import torch
from gymnasium.spaces import Box, Discrete
from torch import Tensor

from advml.attacks.pgd import pgd
from advml.core import checks
from advml.core.devices import batch_size, seeded
from advml.core.goals import Margin
from advml.core.model import Network, wrapped
from advml.core.result import BaseResult, Result
from advml.core.rows import mean
from advml.domains.regression import Move

MOST_EPISODES = 100_000
"""All the episodes run side by side, and each may need an environment of its own."""


class Worst(Margin):
    """Make a policy take the action with the lowest logit, and count any change as a success."""

    per_input = ("y", "least")
    least: Tensor

    def bind(self, outputs: Tensor, y: Any, target: Any) -> Self:
        bound = super().bind(outputs, y, target)
        bound.least = bound.logits(outputs.detach()).argmin(1, keepdim=True)
        return bound

    def loss(self, outputs: Tensor) -> Tensor:
        logits = self.logits(outputs)
        others = logits.scatter(1, self.least, -torch.inf)
        return others.amax(1) - logits.gather(1, self.least)[:, 0]


@dataclass(frozen=True, repr=False, eq=False)
class Episodes(BaseResult):
    """What :func:`play` saw. The tensors have a row for each budget and a column per episode."""

    eps: Tensor
    """The budgets."""
    reward: Tensor
    """The total reward of each episode."""
    steps: Tensor
    """How long it lasted."""
    changed: Tensor
    """The fraction of its steps on which the attacker changed the action."""
    states: Tensor | None
    """If recorded, the true observations, with the step as third axis; NaN after the end."""
    clean_reward: Tensor
    """The total reward from the same start with no attack."""
    adversarial: Tensor
    """The first perturbed observation that changed the action, or else the last one."""

    @property
    def success(self) -> Tensor:
        """Where the attack lowered the reward."""
        return (self.reward < self.clean_reward) & (self.changed > 0)

    @property
    def success_rate(self) -> float:
        """The fraction of the episodes with a budget above zero whose reward was lowered."""
        return mean(self.success[self.eps > 0])

    def summary(self) -> str:
        """The mean reward at each budget."""
        means = zip(self.eps.tolist(), self.reward.mean(1).tolist(), strict=True)
        parts = ", ".join(f"{reward:.4g} at eps={eps:g}" for eps, reward in means)
        return f"Mean reward over {self.reward.shape[1]} episodes: {parts}."


@torch.inference_mode(False)  # autograd cannot use tensors that were made in inference mode
def play(
    policy: Network,
    env: str | Callable[[], gym.Env],
    *,
    eps: Any,
    attack: Callable[..., Result] = pgd,
    episodes: int = 20,
    scale: Any = 1,
    seed: int = 0,
    most_steps: int = 10_000,
    record: bool = False,
    **options: Any,
) -> Episodes:
    """Play a policy while an attacker changes what it sees (Huang et al., 2017).

    The environment's true state is never touched, and the reward is the environment's own. The
    attacker is greedy: it works on one step at a time, so a planning one may do more harm.

    Args:
        policy: a module or function from a batch of float32 observations to the logits or values
            of discrete actions, of which the highest is taken, or to continuous actions, which
            are clipped to their space.
        env: a gymnasium id, or a function that makes the environment. It must observe a ``Box``.
        eps: one budget or several, in units of ``scale``. Include 0 for the undisturbed reward.
        attack: such as :func:`advml.pgd`, :func:`advml.fgsm` or the control, :func:`noise`.
        episodes: how many to play at each budget.
        scale: the change that counts as one unit: a number, or one for each observed value.
        seed: fixes the episodes' starts and the attack's random choices.
        most_steps: an episode that lasts longer than this is an error.
        record: keep the true observations.
        options: for the attack. The default ``goal`` is :class:`Worst` for discrete actions, and
            :class:`~advml.domains.regression.Move` for continuous ones.
    """
    budgets = torch.as_tensor(eps, dtype=torch.float32, device="cpu").reshape(-1)
    count = len(budgets) * checks.count(episodes, "episodes")
    if not 0 < count <= MOST_EPISODES:
        raise ValueError(f"Budgets times episodes must be from 1 to {MOST_EPISODES}, not {count}.")
    seed = checks.count(seed, "seed", least=0)
    each_eps = budgets.repeat_interleave(episodes).numpy()

    with closing(_vectorised(env, count)) as envs:
        attacker = _Attacker(policy, envs, scale, attack, options)
        log = _rollout(
            envs, attacker, each_eps, seed, checks.count(most_steps, "most_steps"), record
        )
        if log["unfinished"].any():
            raise ValueError(
                f"An episode was still going after {most_steps} steps. Wrap the environment in "
                "gymnasium.wrappers.TimeLimit, or raise most_steps."
            )
        clean = _clean_reward(envs, attacker, seed, most_steps)
    if (blind := log["blind"].sum() / log["steps"].sum()) > 0.01:
        warnings.warn(
            f"The policy's gradient was zero, tiny or NaN on {blind:.0%} of the steps, so a high "
            "reward is not robustness. Attack its logits, or a smooth copy.",
            stacklevel=2,
        )

    def by_budget(values: np.ndarray) -> Tensor:
        return torch.tensor(values).unflatten(0, (len(budgets), episodes))

    totals = log["reward"], log["steps"].astype(np.int64), log["changed"] / log["steps"]
    reward, steps, changed = map(by_budget, totals)
    states = by_budget(log["states"]) if record else None
    extras = by_budget(clean), by_budget(log["adversarial"])
    return Episodes(budgets, reward, steps, changed, states, *extras)


def _rollout(
    envs: gym.vector.VectorEnv,
    attacker: "_Attacker",
    eps: np.ndarray,
    seed: int,
    most_steps: int,
    record: bool,
) -> dict[str, np.ndarray]:
    """Play one attacked episode in each environment, and return totals with a row for each."""
    log = {name: np.zeros(len(eps)) for name in ("changed", "blind")}
    seen, states = np.zeros((len(eps), *attacker.space.shape), np.float32), []

    def act(step: int, state: np.ndarray, live: np.ndarray) -> np.ndarray:
        if record:
            states.append(state.astype(np.float32))
            states[-1][~live] = np.nan
        result = attacker.perturb(state[live], eps[live], seed * most_steps + step)
        taken, unchanged = attacker.action(result.after), log["changed"] == 0
        seen[live & unchanged] = result.adversarial.numpy()[unchanged[live]] * attacker.unit.numpy()
        log["changed"][live] += (
            (attacker.action(result.before) != taken).reshape(len(taken), -1).any(1)
        )
        log["blind"][live] += result.blind.numpy()
        return taken

    totals = _run(envs, act, seed, most_steps)
    trace = {"states": np.stack(states, 1)} if record else {}
    return log | totals | trace | {"adversarial": seen}


def _clean_reward(
    envs: gym.vector.VectorEnv, attacker: "_Attacker", seed: int, most_steps: int
) -> np.ndarray:
    """The total reward in each environment with no attack."""

    def act(step: int, state: np.ndarray, live: np.ndarray) -> np.ndarray:
        x = torch.from_numpy(state[live].astype(np.float32)) / attacker.unit
        call = model if step else model.first_call
        outputs = torch.cat([call(part) for part in x.split(batch_size(x, most=len(x)))])
        discrete = isinstance(attacker.actions, Discrete)
        return attacker.action(outputs.argmax(1) if discrete else outputs)

    with wrapped(attacker.outputs) as model, seeded(seed):
        return _run(envs, act, seed, most_steps)["reward"]


def _run(
    envs: gym.vector.VectorEnv,
    act: Callable[[int, np.ndarray, np.ndarray], np.ndarray],
    seed: int,
    most_steps: int,
) -> dict[str, np.ndarray]:
    """Step all the environments. ``act(step, state, live)`` gives the live episodes' actions."""
    state, _ = envs.reset(seed=seed)
    envs.action_space.seed(seed)
    actions = envs.action_space.sample()  # what finished episodes go on doing is ignored
    live, (reward, steps) = np.ones(len(state), bool), np.zeros((2, len(state)))
    for step in range(most_steps):
        actions[live] = act(step, state, live)
        state, earned, over, out_of_time, _ = envs.step(actions)
        reward[live] += earned[live]
        steps += live
        if not (live := live & ~(over | out_of_time)).any():
            break
    return {"reward": reward, "steps": steps, "unfinished": live}


def _vectorised(env: str | Callable[[], gym.Env], count: int) -> gym.vector.VectorEnv:
    if isinstance(env, str):
        return gym.make_vec(env, count)
    if not callable(env):
        raise TypeError(
            "Each episode needs an environment of its own, so pass an id or a function that "
            'makes one, such as lambda: gymnasium.make("CartPole-v1").'
        )
    envs = gym.vector.SyncVectorEnv([env] * count)
    if len({id(each.unwrapped) for each in envs.envs}) < count:
        raise ValueError("env must make a new environment on each call, not return the same one.")
    return envs


class _Attacker:
    """Runs an attack on a batch of observations, in units of ``scale``."""

    def __init__(
        self, policy: Network, envs: gym.vector.VectorEnv, scale: Any, attack: Any, options: Any
    ) -> None:
        space, actions = envs.single_observation_space, envs.single_action_space
        if not isinstance(space, Box) or not isinstance(actions, Box | Discrete):
            raise TypeError(
                f"Observations must be a Box, and actions Discrete or a Box, not {space} and "
                f"{actions}. gymnasium.wrappers.FlattenObservation turns most into a Box."
            )
        unit = torch.as_tensor(scale, dtype=torch.float32, device="cpu")
        if unit.shape not in ((), space.shape) or not ((unit > 0) & unit.isfinite()).all():
            raise ValueError(f"scale must be above zero: one number, or of shape {space.shape}.")
        self.policy, self.attack, self.unit = policy, attack, unit
        self.space, self.actions = space, actions
        self.options = options | {
            "goal": options.get("goal") or (Worst() if isinstance(actions, Discrete) else Move())
        }

    def outputs(self, units: Tensor) -> Tensor:
        outputs, actions = self.policy(units * self.unit.to(units)), self.actions
        wanted = (int(actions.n),) if isinstance(actions, Discrete) else actions.shape
        if not isinstance(outputs, Tensor) or outputs.shape[1:] != wanted:
            got = tuple(outputs.shape) if isinstance(outputs, Tensor) else type(outputs).__name__
            raise ValueError(
                f"For {actions} the policy must return a tensor of shape (batch, "
                f"{', '.join(map(str, wanted))}), not {got}. Wrap it in a function that does."
            )
        if outputs.isnan().any():
            raise ValueError("The policy returned NaN, which is not an action.")
        return outputs

    def action(self, predictions: Tensor) -> np.ndarray:
        if isinstance(self.actions, Discrete):
            return predictions.cpu().numpy() + self.actions.start
        return predictions.cpu().numpy().clip(self.actions.low, self.actions.high)

    def perturb(self, state: np.ndarray, eps: np.ndarray, seed: int) -> Result:
        state, unit = state.astype(np.float32), self.unit.numpy()
        with np.errstate(over="ignore"):  # some spaces write infinity as the largest float
            ends = np.minimum(self.space.low, state), np.maximum(self.space.high, state)
            bounds = [end.astype(np.float32) / unit for end in ends]
        size = batch_size(torch.from_numpy(state), most=len(state))
        options = {"batch_size": size} | self.options
        return self.attack(self.outputs, state / unit, eps=eps, bounds=bounds, seed=seed, **options)
