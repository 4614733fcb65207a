import numpy as np
import pytest

import noma_agents
import noma_envs
from noma_envs import multicell, power_control
from noma_envs.allocation import ascent
from noma_envs.multicell import MultiCellConfig, climbing
from noma_envs.part import Part

CONFIG = noma_envs.TASKS["NOMA-PowerControl-v0"].replace(action_format="watts")
# Nasir and Guo, Asilomar 2020, Table I, at 20 cells and 40 links. Random and full power are from their repository.
PUBLISHED = {"wmmse": 2.09, "fp": 1.98, "delayed_fp": 1.87, "random": 0.62, "full_power": 0.6}
CLIMBERS = pytest.mark.parametrize("climber", [multicell.wmmse, multicell.fp], ids=ascent.METHODS)


def started(config, batch):
    simulator = config.simulator(batch)
    simulator.reset(range(batch), simulator.everyone, None)
    return simulator


def step(simulator, action):
    return simulator.step(action, (simulator.batch,), simulator.everyone)[:2]


def test_the_published_row():
    simulator = started(CONFIG, 500)
    first = [noma_agents.load(name, CONFIG).predict(simulator.observe()[:5])[0] for name in ("fp", "fp-delayed")]
    assert (first[0] == first[1]).all()
    step(simulator, np.ones((500, 40)))
    observations, gains, serving = simulator.observe(), simulator.gains(), simulator.read("serving")
    names = "wmmse", "fp", "wmmse-delayed", "fp-delayed", "full-power"
    watts = {name: noma_agents.load(name, CONFIG).predict(observations)[0] for name in names}
    watts["random"] = np.random.default_rng(0).uniform(0, CONFIG.link_power_w, (500, 40))
    bits = {name: power_control.evaluate(gains, serving, one, CONFIG).reward.mean() for name, one in watts.items()}
    for name in ("wmmse", "full-power", "random"):
        assert bits[name] == pytest.approx(PUBLISHED[name.replace("-", "_")], rel=0.05)
    assert bits["fp"] >= PUBLISHED["fp"] and bits["fp"] == pytest.approx(bits["wmmse"], rel=0.015)
    early = power_control.evaluate(gains, serving, power_control.fp(gains, serving, CONFIG, iterations=10), CONFIG)
    assert early.reward.mean() == pytest.approx(PUBLISHED["fp"], rel=0.03)
    for name in ascent.METHODS:
        lag = PUBLISHED["delayed_fp"] / PUBLISHED["fp"]
        assert bits[f"{name}-delayed"] / bits[name] == pytest.approx(lag, abs=0.015)


@pytest.mark.parametrize("method", ascent.METHODS)
def test_the_iterations_are_the_papers(method):
    rng = np.random.default_rng(1)
    gains, weights, watts = 5 * rng.exponential(size=(4, 4)), rng.uniform(0.5, 2, 4), np.ones(4)
    direct = gains.diagonal()
    parts = direct, gains - np.diag(direct), weights, np.arange(4)
    channel = ascent.InterferenceChannel(*(one[None, None] for one in parts), np.ones((1, 4)))
    gamma = direct * watts / (1 + watts @ gains - direct * watts)
    for iterations in range(1, 4):
        total = 1 + watts @ gains
        if method == "wmmse":
            u = np.sqrt(direct * watts) / total
            w = 1 / (1 - u * np.sqrt(direct * watts))
            watts = (weights * w * u * np.sqrt(direct) / (gains @ (weights * w * u**2))).clip(max=1) ** 2
        else:
            y = np.sqrt(weights * (1 + gamma) * direct * watts) / total
            gamma = direct * watts / (total - direct * watts)
            watts = (y**2 * weights * (1 + gamma) * direct / (gains @ y**2) ** 2).clip(max=1)
        ours = ascent.climb(method, channel, np.ones((1, 1, 4)), iterations=iterations)
        np.testing.assert_allclose(ours[0, 0], watts, rtol=1e-9)


@pytest.mark.parametrize("method", ascent.METHODS)
def test_no_iteration_lowers_the_objective_or_breaks_a_budget(method):
    rng = np.random.default_rng(0)
    direct, cross = 10 ** rng.uniform(-2, 6, (200, 2, 6)), 10 ** rng.uniform(-3, 4, (200, 2, 3, 6))
    weights, budgets_w = rng.random(direct.shape) * (rng.random(direct.shape) > 0.1), rng.uniform(1, 3, (200, 3))
    channel = ascent.InterferenceChannel(direct, cross, weights, np.tile(np.arange(3), (200, 2, 1)), budgets_w)
    prices, values = rng.exponential(size=200) * (np.arange(200) % 2), []
    for iterations in range(30):
        watts = ascent.climb(method, channel, np.full((200, 2, 3), 0.5), prices, iterations)
        assert (watts.sum(axis=1) <= budgets_w * (1 + 1e-9)).all()
        sinrs = direct * watts.repeat(2, axis=2) / (1 + (cross * watts[..., None]).sum(axis=2))
        values.append((weights * np.log1p(sinrs)).sum(axis=(1, 2)) - prices * watts.sum(axis=(1, 2)))
    assert np.diff(values, axis=0).min() > -1e-12 and (values[-1] > values[0]).all()


@CLIMBERS
@pytest.mark.parametrize("direction", ["downlink", "uplink"])
def test_with_no_interference_they_fill_water(climber, direction):
    budget = {"max_power_w" if direction == "downlink" else "user_power_w": 2.0}
    config = MultiCellConfig(cells=1, users=1, places=1, direction=direction, objective="sum_rate", **budget)
    floors_w, members = np.array([0.25, 0.5, 1.0, 4.0]), np.zeros((1, 1, 4, 1), int)
    gains = (config.noise_w / floors_w).reshape(1, 1, 4, 1)
    np.testing.assert_allclose(climber(gains, None, config, members=members).ravel(), [1, 0.75, 0.25, 0], atol=3e-3)
    config = config.replace(objective="energy_efficiency", circuit_power_w=0.5)
    plans = (np.linspace(0.3, 1.2, 2000)[:, None] - floors_w).clip(0)  # the optimum fills to some lower level
    best = (np.log2(1 + plans / floors_w).sum(axis=1) / (0.5 + plans.sum(axis=1))).max() * config.band_hz / 1e6
    reward = multicell.evaluate_plan(gains, members, climber(gains, None, config, members=members), config).reward
    assert reward[0] == pytest.approx(best, rel=1e-4)


@pytest.mark.parametrize(
    "keywords",
    [
        {},
        {"places": 3, "sic_residual": 0.1, "association": "strongest", "max_users": 5},
        {"sic": False, "split": 0.3},
        {"direction": "uplink", "places": 3, "sic_residual": 0.1, "association": "strongest"},
    ],
    ids=str,
)
def test_the_held_channel_gives_the_tasks_own_sinrs(keywords, monkeypatch):
    def checked(slot, rule, held=climbing._held):
        channel, planned = held(slot, rule), slot.plan.power_w
        watts = climbing._by_band(planned)
        signals = channel.direct * watts.repeat(channel.direct.shape[2] // watts.shape[2], axis=2)
        sinrs = signals / (1 + (channel.cross * watts[..., None]).sum(axis=2))
        truth = multicell.evaluate_plan(slot.known, slot.members, planned, config).sinrs
        np.testing.assert_allclose(sinrs, climbing._by_band(truth), rtol=1e-3, atol=1e-6)
        rounds.append(slot.reward)
        return channel

    monkeypatch.setattr(climbing, "_held", checked)
    config, rounds = MultiCellConfig(power="wmmse", **keywords), []
    simulator = started(config, 8)
    rewards = step(simulator, noma_agents.load("random", config).predict(simulator.observe())[0])[0]
    assert (rewards >= np.max(rounds, axis=0)).all() and rewards.mean() > rounds[0].mean()


@CLIMBERS
@pytest.mark.parametrize("keywords", [{}, {"objective": "sum_rate", "priorities": range(1, 13), "split": "weighted"}])
def test_agent_and_allocator_agree_and_are_near_the_default_allocator(climber, keywords):
    def reward(agent, **interface):
        config = MultiCellConfig(**keywords, **interface)
        simulator = started(config, 30)
        return step(simulator, noma_agents.load(agent, config).predict(simulator.observe())[0])[0].mean()

    own, in_watts = reward("greedy", power=climber.method), {"power": "agent", "action_format": "watts"}
    assert reward(climber.method, **in_watts) == pytest.approx(own, rel=1e-3)
    assert own > 0.97 * reward("greedy")
    assert reward("full-power", **in_watts) == pytest.approx(reward("greedy", power="equal"))


def test_the_allocator_plans_within_a_parts_budget():
    class Low(Part):
        def before(self, state, slot):
            slot.max_power_w[:] = 1e-4

    configs = (
        MultiCellConfig(power="fp", objective="sum_rate", **one) for one in ({"parts": Low()}, {"max_power_w": 1e-4})
    )
    lent, own = (step(started(config, 4), np.zeros((4, 12), int))[1]["power_w"] for config in configs)
    np.testing.assert_allclose(lent, own)


@pytest.mark.parametrize(
    "keywords",
    [
        {"rate_model": "mcs"},
        {"objective": "max_min"},
        {"max_sinr_db": 0},
        {"link_power_w": 1},
        {"split": "min_rate", "min_rate_bps": 1e5},
        {"min_rate_penalty": 1, "min_rate_bps": 1e5},
    ],
    ids=str,
)
def test_other_rewards_are_refused_by_name(keywords):
    with pytest.raises(ValueError, match=f"'fp'.*{next(iter(keywords))}="):
        MultiCellConfig(power="fp", **keywords)
    with pytest.raises(ValueError, match=f"wmmse.*{next(iter(keywords))}="):
        noma_agents.load("wmmse", MultiCellConfig(**keywords))
