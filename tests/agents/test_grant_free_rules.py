import numpy as np
import pytest

import noma_agents
import noma_envs
from noma_agents.grant_free.genie import Genie
from noma_agents.grant_free.rules import Aloha
from noma_bench import evaluate, protocol

TASK = "NOMA-GrantFree-v0"


def played(policy, episodes):
    """Each entry of `info`, as `[slots, episodes, K]`."""
    simulator, state, infos = protocol.start(policy.config, "validation", episodes), None, []
    for _ in range(policy.config.episode_length):
        action, state = policy.predict(simulator.observe(), state)
        infos.append(simulator.step(action, (episodes,), simulator.everyone)[1])
    return {key: np.array([info[key] for info in infos]) for key in infos[0]}


@pytest.mark.parametrize(("name", "low", "high"), [("aloha", 39, 44), ("reservation", 85, 90), ("genie", 99, 100)])
def test_the_share_of_packets_delivered(name, low, high):
    log = played(noma_agents.load(name, noma_envs.make_config(TASK)), 64)
    assert low <= 100 * log["delivered"].sum() / log["arrived"].sum() <= high


@pytest.mark.parametrize(("users", "subchannels", "probability"), [(24, 3, 0.125), (24, 3, 0.3), (5, 1, 0.2)])
def test_saturated_aloha_on_one_level_has_slotted_alohas_throughput(users, subchannels, probability):
    config = noma_envs.make_config(
        TASK, users=users, subchannels=subchannels, levels=1, user_power_w=1e6, burst_slots=1e9, burst_packets=1
    )
    throughput = played(Aloha(config, probability), 64)["delivered"][1:-5].sum(axis=2).mean()
    assert throughput == pytest.approx(users * probability * (1 - probability / subchannels) ** (users - 1), abs=0.025)


@pytest.mark.parametrize(
    "keywords", [{}, {"levels_db": [6, 8, 13, 15]}, {"sic_residual": 0.01}, {"users": 2, "levels": 1}], ids=str
)
def test_the_genies_packets_all_get_through(keywords):
    log = played(Genie(noma_envs.make_config(TASK, episode_length=30, **keywords)), 8)
    assert log["delivered"].any() and not log["failed"].any()


@pytest.mark.parametrize(("name", "sees"), [("aloha", "local"), ("reservation", "local"), ("genie", "global")])
def test_the_protocol_checks_and_measures_the_rules(name, sees):
    result = evaluate(name, TASK, episodes=3, on="validation", episode_length=25)
    log = protocol.play(
        noma_agents.load(name, config := noma_envs.make_config(TASK, episode_length=25)), config, "validation", 3
    )
    delivered, arrived, sends = (
        values.sum(axis=(1, 2)) for values in (log["delivered"], log["arrived"], log["sent"] > 0)
    )
    assert result.sees == sees
    assert result.episodes["delivered_percent"] == pytest.approx(100 * delivered / arrived, rel=1e-3)
    assert result.episodes["failed_percent"] == pytest.approx(100 * (1 - delivered / sends), rel=1e-3)
