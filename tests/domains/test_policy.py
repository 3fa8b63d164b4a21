"""Episodes under attack, against plain gymnasium loops and environments with known answers."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Discrete
from gymnasium.wrappers import TimeLimit
from hypothesis import given, settings
from hypothesis import strategies as st

import advml
from advml.domains import policy
from advml.domains.policy import cartpole


class Echo(gym.Env):
    """Always shows (0.5, 0), and pays the action itself."""

    observation_space = Box(-1, 1, (2,))

    def __init__(self, actions):
        self.action_space = actions

    def reset(self, *, seed=None, options=None):
        return np.float32([0.5, 0]), {}

    def step(self, action):
        return np.float32([0.5, 0]), float(np.sum(action)), False, False, {}


def echo(actions):
    return lambda: TimeLimit(Echo(actions), 3)


def tilt(seen):
    return seen[:, 2:3] * torch.tensor([-1.0, 1.0])


def test_a_batch_earns_what_a_plain_loop_does():
    played = policy.play(
        tilt, lambda: gym.make("CartPole-v1"), eps=0.01, attack=advml.fgsm, episodes=3, record=True
    )
    for seed in range(3):
        env, total, done = gym.make("CartPole-v1"), 0, False
        state, _ = env.reset(seed=seed)
        assert np.array_equal(played.states[0, seed, 0], state)
        while not done:
            state, reward, done, _, _ = env.step(int(state[2] - 0.01 * np.sign(state[2]) > 0))
            total += reward
        assert played.reward[0, seed] == played.steps[0, seed] == total
        assert played.states[0, seed, int(total) :].isnan().all()


def test_our_policy_falls_to_the_attack_and_not_to_noise():
    options = {"eps": [0, 0.1], "episodes": 10, "seed": 5}
    attacked = policy.play(policy.load(), "CartPole-v1", attack=advml.fgsm, **options)
    noisy = policy.play(policy.load(), "CartPole-v1", attack=policy.noise, **options)
    assert attacked.reward[0].mean() > 490
    assert attacked.changed[0].max() == 0
    assert attacked.reward[1].mean() < 200
    assert noisy.reward[1].mean() > 450


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.floats(0.01, 0.4), st.floats(0.1, 1))
def test_a_continuous_action_moves_by_the_budget_in_its_units(eps, unit):
    played = policy.play(
        lambda seen: 2 * seen[:, :1] - seen[:, 1:],
        echo(Box(-2, 2, (1,))),
        eps=[0, eps],
        attack=advml.fgsm,
        scale=[unit, 2],
        episodes=1,
    )
    action = min(2, 1 + 2 * eps * unit + 2 * eps)
    assert played.reward[:, 0].tolist() == pytest.approx([3, 3 * action], rel=1e-5)


def test_the_least_liked_action_is_forced_within_the_observation_space():
    def three(seen):
        return torch.stack([0.9 + 0 * seen[:, 0], seen[:, 0], 2 * seen[:, 1]], 1)

    played = policy.play(three, echo(Discrete(3, start=10)), eps=[0, 0.2, 0.7], episodes=2)
    assert played.reward.tolist() == [[30, 30], [30, 30], [36, 36]]
    assert played.changed.tolist() == [[0, 0], [0, 0], [1, 1]]


def test_the_policy_and_the_random_state_are_left_alone():
    model = torch.nn.Sequential(torch.nn.Linear(2, 1), torch.nn.Dropout()).train()
    state = torch.get_rng_state()
    first = policy.play(model, echo(Box(-9, 9, (1,))), eps=0.2, steps=2)
    with torch.inference_mode():
        again = policy.play(model, echo(Box(-9, 9, (1,))), eps=0.2, steps=2)
    assert torch.equal(first.reward, again.reward)
    assert torch.equal(state, torch.get_rng_state())
    assert model.training


def test_a_flat_policy_is_not_passed_off_as_robust():
    with pytest.warns(UserWarning, match="not robustness"):
        policy.play(lambda seen: (9 * seen).round(), echo(Discrete(2)), eps=0.1, steps=2)


@pytest.mark.parametrize(
    ("env", "options", "message"),
    [
        (Echo(Discrete(2)), {}, "function that"),
        ("FrozenLake-v1", {}, "must be a Box"),
        (echo(Discrete(3)), {}, r"shape \(batch, 3\)"),
        (echo(Discrete(2)), {"scale": [1, 2, 3]}, "scale must"),
        (echo(Discrete(2)), {"episodes": 10**6}, "from 1 to"),
        (lambda: Echo(Discrete(2)), {"most_steps": 4}, "TimeLimit"),
    ],
)
def test_refusals(env, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        policy.play(lambda seen: seen * 3, env, eps=0.1, attack=advml.fgsm, **options)


def test_training_improves_the_policy(tmp_path, monkeypatch):
    rewards = []
    for rounds in 1, 10:
        monkeypatch.setattr(cartpole, "ITERATIONS", rounds)
        line = policy.rebuild(tmp_path / "policy.safetensors", "cpu", 0)
        rewards.append(float(line.split()[2]))
    assert rewards[1] > 1.5 * rewards[0]
    assert (tmp_path / "policy.safetensors").stat().st_size > 0


def test_behaviour_matches_the_revision():
    played = policy.play(policy.load(), "CartPole-v1", eps=[0.3, 0.5], episodes=3, steps=2)
    assert (advml.revisions.REVISIONS["policy"], played.steps.tolist()) == (
        1,
        [[17, 14, 19], [10, 10, 11]],
    ), 'If this change is meant, raise "policy" in advml.revisions.REVISIONS.'


def test_success_is_a_lower_reward_than_the_same_start_earns_undisturbed():
    def prefers_one(seen):
        return torch.stack([0.3 + 0 * seen[:, 0], seen[:, 0]], 1)

    played = policy.play(prefers_one, echo(Discrete(2)), eps=[0, 0.1, 0.3], episodes=1, steps=2)
    assert played.clean_reward.tolist() == [[3], [3], [3]]
    assert played.success.tolist() == [[False], [False], [True]]
    assert played.success_rate == 0.5
    assert played.adversarial[:, 0, 0].tolist() == pytest.approx([0.5, 0.4, 0.2], abs=1e-6)
    assert played.summary().startswith("Mean reward")


def test_the_undisturbed_episodes_run_the_policy_once_a_step_in_evaluation_mode():
    def hidden(seen):
        outputs = layers[0](seen[:, :1])
        modes.append(layers[0].training)
        return outputs

    def attack(*args, **options):
        result = advml.fgsm(*args, **options)
        modes.clear()
        return result

    layers, modes = [torch.nn.Dropout().train()], []
    played = policy.play(hidden, echo(Box(-2, 2, (1,))), eps=0.1, attack=attack, scale=[4, 1])
    assert modes == [False] * 3
    assert (played.clean_reward == 1.5).all()
    assert layers[0].training
