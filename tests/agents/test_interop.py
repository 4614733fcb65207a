import gymnasium as gym
import numpy as np
import pytest
import torch
from sb3_contrib import MaskablePPO
from stable_baselines3 import PPO
from torchrl.envs import GymEnv, check_env_specs, step_mdp

import noma_envs
from noma_agents.adapters import adapted
from noma_agents.agent import INTERFACE
from noma_agents.decentralised import masks_from_views
from noma_agents.episodes import split_seed
from noma_agents.interop.torchrl import Choices, NomaTorchEnv, TorchPolicy
from noma_agents.sb3 import CentralVecEnv, SharedVecEnv
from noma_agents.sb3.trained import TrainedPolicy
from noma_bench import protocol
from noma_bench.entries import resolve
from support import LARGE, MULTI, row

SETUPS = [(task, {}) for task in noma_envs.TASKS] + [
    (MULTI, {"users": (2, 3, 5)}),
    (MULTI, {"users": (2, 3, 5), "power": "agent", "action_format": "box"}),
]


@pytest.mark.parametrize(("task", "keywords"), SETUPS, ids=str)
def test_sb3_trains_on_every_task(task, keywords):
    for adapter in (SharedVecEnv,) if task == LARGE else (CentralVecEnv, SharedVecEnv):
        env = adapter(task, 2, episode_length=3, **keywords)
        model = PPO(
            "MlpPolicy", env, n_steps=4, batch_size=4 * env.num_envs, n_epochs=1, gamma=env.config.discount, seed=0
        )
        before = model.policy.parameters_to_vector()
        after = model.learn(1).policy.parameters_to_vector()
        assert np.isfinite(after).all() and (after != before).any()


@pytest.mark.parametrize(("task", "keywords"), SETUPS, ids=str)
def test_torchrl_plays_the_pettingzoo_episode(task, keywords):
    env, agents = (
        NomaTorchEnv(task, 2, episode_length=3, **keywords),
        noma_envs.parallel_env(task, episode_length=3, **keywords),
    )
    check_env_specs(env)
    env.set_seed(1), agents.reset(seed=split_seed("training", 1))
    steps = env.rollout(4, break_when_any_done=False)[0]
    for step in steps[:3]:
        views, rewards, terminated, truncated, _ = agents.step(
            dict(zip(agents.agents, step["agents", "action"].numpy()))
        )
        assert torch.equal(step["next", "agents", "observation"][5], torch.as_tensor(views["agent_5"]))
        assert step["next", "agents", "reward"][5].item() == pytest.approx(rewards["agent_5"])
        assert (step["next", "terminated"].item(), step["next", "truncated"].item()) == (
            terminated["agent_5"],
            truncated["agent_5"],
        )
    assert (steps[3]["agents", "observation"][5].numpy() == agents.reset()[0]["agent_5"]).all()


@pytest.mark.parametrize("adapter", [CentralVecEnv, SharedVecEnv])
def test_sb3_gets_each_environments_own_info_and_end(adapter):
    keywords = {"episode_length": 2, "users": (2, 3, 5)}
    env, singles = adapter(MULTI, 2, **keywords), [noma_envs.parallel_env(MULTI, **keywords) for _ in range(2)]
    env.seed(1), env.reset()
    for b, one in enumerate(singles):
        one.reset(seed=split_seed("training", 1) + b)
    actions = np.zeros((env.num_envs, *env.action_space.shape), int)
    for slot, ends in enumerate(([False, False], [True, False], [False, True])):
        if slot == 1:
            env.env.restart(np.array([False, True])), singles[1].reset()
        _, rewards, dones, infos = env.step(actions)
        assert dones.tolist() == np.repeat(ends, env.rows).tolist()
        assert ["terminal_observation" in info for info in infos] == dones.tolist()
        for b, one in enumerate(singles):
            views, earned, _, _, own = one.step(dict.fromkeys(one.agents, 0))
            info = infos[(b + 1) * env.rows - 1]
            expected = own["agent_11"] if env.per_agent else row(one.simulator.last_info, 0)
            assert all(np.array_equal(info[key], value) for key, value in expected.items())
            assert rewards[b * env.rows] == pytest.approx(earned["agent_0"])
            if ends[b]:
                assert (info["terminal_observation"] == (views["agent_11"] if env.per_agent else one.state())).all()
                one.reset()


@pytest.mark.parametrize("adapter", [CentralVecEnv, SharedVecEnv])
def test_sb3_attributes_and_options_take_effect(adapter):
    trace = np.geomspace(1e-12, 1e-9, 9)[:, None, None, None] * np.ones((3, 4, 12))
    env = adapter(MULTI, 2, channels=trace)
    env.set_options([{"start_slot": start} for start in (7, 2) for _ in range(env.rows)])
    env.reset()
    assert [gains.mean() for gains in env.get_attr("gains", [0, env.rows])] == pytest.approx(trace[[7, 2], 0, 0, 0])
    env.set_attr("episode_length", 1), env.set_attr("label", "mine", 1)
    assert env.step(np.zeros((env.num_envs, *env.action_space.shape), int))[2].all()
    assert env.get_attr("episode_length", 0) == [1] and env.get_attr("label", 1) == ["mine"]
    assert env.get_attr("subchannels", 0) == [4] and not env.has_attr("label")
    assert env.env_method("episode_totals", indices=0)[0]["slots"] == 1
    with pytest.raises(AttributeError, match="max_power_w is fixed"):
        env.set_attr("max_power_w", 2.0)
    with pytest.raises(ValueError, match="for all of them"):
        env.set_attr("episode_length", 3, 0)


def test_sb3_renders_one_picture_for_each_network():
    env = SharedVecEnv(MULTI, 1, render_mode="rgb_array")
    env.reset()
    assert env.render_mode == "rgb_array" and env.render().shape == (480, 960, 3)


def test_maskable_ppo_trains_and_is_scored_with_the_masks():
    keywords = {"users": (2, 3, 5), "coverage": False, "episode_length": 4}
    for adapter in (CentralVecEnv, SharedVecEnv):
        env = adapter(MULTI, 2, **keywords)
        model = MaskablePPO("MlpPolicy", env, n_steps=4, batch_size=8, n_epochs=1, seed=0).learn(1)
    assert env.action_masks()[[0, 4, 8, 12]].sum(axis=1).tolist() == [1, 3, 10, 1]
    model.policy.action_net.bias.data[:] = 10.0 * torch.arange(10)  # unmasked, 9 would wrap round to pair 0 of 3
    views = env.env.reset(seed=0)[0].reshape(24, -1)
    assert TrainedPolicy.of(model, env.config, True).predict(views)[0].tolist() == ([0] * 4 + [2] * 4 + [9] * 4) * 2


@pytest.mark.parametrize("keywords", [{"power": "agent", "action_format": "dict"}, {"users": (2, 3, 5)}], ids=str)
def test_torchrl_resets_and_steps_some_environments_only(keywords):
    env = NomaTorchEnv(MULTI, 2, infos=True, episode_length=3, **keywords)
    check_env_specs(env)
    for until_all_end in (False, True):
        data = step_mdp(env.rand_step(env.reset()))
        data = env.reset(data.set("_reset", torch.tensor([[False], [True]])))
        steps = env.rollout(
            5, tensordict=data, auto_reset=False, break_when_any_done=False, break_when_all_done=until_all_end
        )
        if until_all_end:
            assert steps.shape == (2, 3) and steps["next", "done"][:, -1].all()
        else:
            assert steps["next", "truncated"][..., 0].int().tolist() == [[0, 1, 0, 0, 1], [0, 0, 1, 0, 0]]
            assert (steps["next", "info", "sum_rate_bps"] > 0).all()


def test_multidiscrete_agents_work_in_every_adapter():
    config = noma_envs.make_config(MULTI, power="agent", action_format="factored")
    shared, turns = SharedVecEnv(config, 1), noma_envs.aec_env(config)
    shared.seed(0), shared.reset(), turns.reset(seed=split_seed("training", 0))
    expected = shared.step(np.tile([1, 3, 7], (12, 1)))[1][0]
    assert shared.action_masks().shape == (12, 18)
    with pytest.raises(ValueError, match="action"):
        turns.step(np.array([4, 0, 0]))
    for _ in range(12):
        turns.step(np.array([1, 3, 7]))
    assert turns.last()[1] == pytest.approx(expected)
    for numbered, action in ((False, torch.tensor([1, 3, 7]).expand(1, 12, 3)), (True, torch.full((1, 12), 77))):
        env = NomaTorchEnv(config, 1, numbered=numbered)
        check_env_specs(env)
        env.set_seed(0)
        assert env.step(env.reset().set(("agents", "action"), action))["next", "agents", "reward"][0, 0] == expected


class Tilt(noma_envs.Part):
    def actions(self, config):
        return {"tilt": noma_envs.Per("cell", choices=3)}

    def after(self, state, slot):
        slot.reward = slot.reward + slot.action["tilt"].sum(axis=1)


MOVING = {"association": "strongest", "max_users": 7, "coverage": False}
INTERFACES = [
    {"power": "agent", "action_format": "factored", "agents": "cell", "observation": "local"},
    {"action_format": "factored", "observation": "neighbours", **MOVING},
    {"parts": [Tilt()], "observation": "local", **MOVING},
    {"parts": [Tilt()], "power": "agent", "action_format": "box", "agents": "cell"},
]


@pytest.mark.parametrize("keywords", INTERFACES, ids=lambda keywords: ",".join(keywords))
def test_an_sb3_model_of_any_interface_is_trained_and_found_by_its_spaces(tmp_path, keywords):
    env = SharedVecEnv(MULTI, 2, episode_length=3, **keywords)
    model = PPO("MlpPolicy", env, n_steps=4, batch_size=8, n_epochs=1, seed=0).learn(1)
    model.save(tmp_path / "model.zip")
    problem = {key: value for key, value in keywords.items() if key not in INTERFACE} | {"episode_length": 3}
    for source in (model, tmp_path / "model.zip"):
        entry = resolve(source, MULTI, problem)
        assert entry.config.describe() == env.config.describe()
    assert protocol.score(entry.policy, MULTI, entry.config, "model", "validation", 2).acts == "per agent"


class LastAllowed(torch.nn.Module):
    """A numbered actor that takes the highest choice that its mask allows, and counts the slots in its memory."""

    def __init__(self):
        super().__init__()
        self.unused = torch.nn.Parameter(torch.zeros(1))

    def forward(self, data):
        masks = data["agents", "action_mask"]
        data["agents", "action"] = (masks * torch.arange(masks.shape[2])).argmax(2)
        data["next", "agents", "slots"] = data.get(("agents", "slots"), torch.zeros(masks.shape[:2])) + 1
        return data


@pytest.mark.parametrize(
    "keywords",
    [*INTERFACES[1:3], {"users": (2, 3, 5), "action_format": "factored"}],
    ids=lambda keywords: ",".join(keywords),
)
def test_masks_follow_the_roster_in_training_and_in_scoring(keywords):
    env = NomaTorchEnv(MULTI, 4, numbered=True, episode_length=3, **keywords)
    check_env_specs(env)
    check_env_specs(NomaTorchEnv(env.config, 2))
    env.set_seed(0)
    data, masks = env.reset(), env.env.action_masks()
    views = data["agents", "observation"].numpy()
    assert (masks_from_views(env.config, views) == masks).all()
    assert (masks[0] != masks[1:]).any() == ("association" in keywords)
    entries = np.split(masks, np.cumsum(env.env.single_action_space.nvec)[:-1], axis=2)
    last = np.stack([(entry * np.arange(entry.shape[2])).argmax(2) for entry in entries], 2).reshape(48, -1)
    policy = TorchPolicy(LastAllowed(), env.config, numbered=True)
    actions, memory = policy.predict(views.reshape(48, -1))
    assert (actions == last).all() and (policy.predict(views.reshape(48, -1), memory)[1]["agents", "slots"] == 2).all()
    assert protocol.score(adapted(policy, env.config), MULTI, env.config, "last", "validation", 2).acts == "per agent"

    shared = SharedVecEnv(env.config, 2)
    model = MaskablePPO("MlpPolicy", shared, n_steps=4, batch_size=96, n_epochs=1, seed=0).learn(1)
    model.policy.action_net.bias.data[:] = 10.0 * torch.arange(masks.shape[2])
    assert (TrainedPolicy.of(model, env.config, True).predict(views.reshape(48, -1))[0] == last).all()


def test_choices_are_independent_entries_within_their_masks():
    logits, space = torch.tensor([[0.0, 1, 5, 0, 0]]), gym.spaces.MultiDiscrete([3, 2])
    choices = Choices(logits, space, torch.tensor([[True, True, False, True, True]]))
    assert choices.deterministic_sample.tolist() == [[1, 0]] and choices.sample((200,)).max() == 1
    assert choices.log_prob(torch.tensor([[1, 1]])).exp().item() == pytest.approx(np.e / (1 + np.e) / 2)


def test_torchrl_makes_our_ids_by_itself():
    assert GymEnv(MULTI, categorical_action_encoding=True).rollout(3)["next", "reward"].min() > 0


def first_observation(config, split, seed):
    return gym.make(MULTI, task=config).reset(seed=split_seed(split, seed))[0]


def test_torchrl_can_play_episodes_apart_from_training():
    for split in ("training", "validation"):
        env = NomaTorchEnv(MULTI, 1, episodes=split)
        env.set_seed(3)
        assert (env.reset()["state"][0].numpy() == first_observation(env.config, split, 3)).all()
