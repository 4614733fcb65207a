"""Larger groups, the uplink, the splits and link adaptation, against stored rates, closed forms and plain loops."""

import json

import gymnasium as gym
import numpy as np
import pytest

from noma_bench.experiments.links import HELD_SHARE, settled_errors
from noma_envs import make_config
from noma_envs.multicell import encode_plan, evaluate_plan
from noma_envs.phy import mcs
from plain_links import loop_plan, random_config, random_gains, random_members, random_watts
from support import DATA, FAIR, MULTI

STORED = json.loads((DATA / "link-rates.json").read_text())
ONE_LINK = {"cells": 1, "subchannels": 1}


@pytest.mark.parametrize("name", STORED["plans"]["rates"])
def test_stored_rates(name):
    plans, uplink = STORED["plans"], {"direction": "uplink", "user_power_w": 2} if "uplink" in name else {}
    config = make_config(MULTI, cells=2, users=3, subchannels=2, places=3, sic="no SIC" not in name, **uplink)
    outcome = evaluate_plan(np.array([plans["gains"]]) * config.noise_w, [plans["members"]], [plans["power_w"]], config)
    assert outcome.user_rates_bps[0] / config.subchannel_hz == pytest.approx(plans["rates"][name], abs=1e-5)


@pytest.mark.parametrize("seed", range(60))
def test_plans_match_plain_loops(seed):
    rng = np.random.default_rng(seed)
    config = random_config(rng)
    gains, members = random_gains(rng, config, 3), random_members(rng, config, 3)
    known, power_w = (
        gains if seed % 2 else random_gains(rng, config, 3),
        random_watts(rng, config, members, seed % 5 == 0),
    )
    outcome = evaluate_plan(gains, members, power_w, config, known=known)
    close = {"rel": 2e-3 if config.split == "weighted" else 2e-5}
    for b in range(3):
        rates, reward, watts = loop_plan(config, gains[b], known[b], members[b], power_w[b])
        assert outcome.member_power_w[b] == pytest.approx(watts, abs=close["rel"] * 0.1)
        assert outcome.user_rates_bps[b] == pytest.approx(rates, abs=close["rel"] * 2e5, **close)
        assert outcome.reward[b] == pytest.approx(reward, abs=close["rel"], **close)


@pytest.mark.parametrize("places", [2, 3, 8])
def test_uplink_rates_add_up_to_the_sum_capacity(places):
    rng, config = np.random.default_rng(0), make_config(MULTI, **ONE_LINK, users=8, places=places, direction="uplink")
    gains, members = random_gains(rng, config, 50), random_members(rng, config, 50)
    watts = random_watts(rng, config, members) * (members >= 0)
    heard = (np.take_along_axis(gains, members, axis=3) * watts).sum(axis=(1, 2, 3)) / config.noise_w
    outcome = evaluate_plan(gains, members, watts, config, known=random_gains(rng, config, 50))
    assert outcome.sum_rate_bps == pytest.approx(config.subchannel_hz * np.log2(1 + heard), rel=1e-5)


@pytest.mark.parametrize("keywords", [{}, {"direction": "uplink"}, {"rate_model": "mcs", "split": "fractional"}])
def test_one_place_is_the_orthogonal_twin(keywords):
    noma, oma = (gym.make_vec(MULTI, 4, **keywords, **one) for one in ({"places": 1}, {"access": "oma"}))
    noma.reset(seed=0), oma.reset(seed=0), noma.action_space.seed(0)
    for _ in range(3):
        action = noma.action_space.sample()
        rewards = noma.step(action)[1]
        assert (rewards == oma.step(action)[1]).all() and (rewards > 0).all()


def rayleigh_rates(power_w, mean_snrs, count=200_000, **keywords):
    """The bit/s/Hz and the gains of two users, each `[count, 2]`."""
    config = make_config(MULTI, **ONE_LINK, users=2, **keywords)
    means = np.broadcast_to(np.multiply(mean_snrs, config.noise_w), (count, 1, 1, 2))
    gains, members = np.random.default_rng(0).exponential(means), np.broadcast_to([0, 1], means.shape)
    watts = np.broadcast_to(power_w, means.shape if np.ndim(power_w) else means.shape[:3])
    outcome = evaluate_plan(gains, members, watts, config)
    return outcome.user_rates_bps / config.subchannel_hz, gains[:, 0, 0]


def test_downlink_outage_has_its_closed_form():
    """Ding et al. (IEEE SPL 21(12), 2014), for two users that are ordered by their gains in each slot."""
    snr, share, target = 30.0, 0.2, 2**1.5 - 1
    rates, gains = rayleigh_rates(1.0, [snr, snr], split=share)
    weak, strong = np.take_along_axis(rates, gains.argsort(axis=1), axis=1).T
    assert (weak < 1.5).mean() == pytest.approx(1 - np.exp(-2 * target / (1 - share - target * share) / snr), abs=0.004)
    assert (strong < 1.5).mean() == pytest.approx((1 - np.exp(-target / share / snr)) ** 2, abs=0.003)


def test_uplink_outage_has_its_closed_form():
    """With a target SINR over 1, the louder user is decoded if x1 >= target (1 + x2), and the other if x2 >= target."""
    means, target = np.array([40.0, 10.0]), 2**1.5 - 1
    rates, gains = rayleigh_rates([0.2, 0.2], means / 0.2, direction="uplink")
    louder, quieter = np.take_along_axis(rates, (-gains).argsort(axis=1), axis=1).T
    decoded = np.exp(-target / means) / (1 + target * means[::-1] / means)
    assert (louder < 1.5).mean() == pytest.approx(1 - decoded.sum(), abs=0.004)
    assert (quieter < 1.5).mean() == pytest.approx(1 - np.exp(-target * (1 / means).sum()), abs=0.004)


@pytest.mark.parametrize("efficiency", [1e-9, 1e-5, 1e-3, 0.5, 3, 12])
@pytest.mark.parametrize("keywords", [{}, {"sic_residual": 1e-5}, {"sic": False}, {"max_sinr_db": 5}])
def test_whoever_the_minimum_rate_split_serves_is_not_in_outage(efficiency, keywords):
    rng = np.random.default_rng(0)
    config = make_config(
        MULTI, cells=2, subchannels=1, users=4, places=4, split="min_rate", min_rate_bps=efficiency * 180e3, **keywords
    )
    gains, members = random_gains(rng, config, 300, -20, 100), random_members(rng, config, 300, empty=0)
    outcome = evaluate_plan(gains, members, random_watts(rng, config, members), config)
    rates = np.take_along_axis(outcome.user_rates_bps, members.reshape(300, -1), axis=1).reshape(members.shape)
    short = (outcome.member_power_w > 0) & (rates < np.float32(config.min_rate_bps))
    assert short.sum(axis=3).max() <= 1  # the strongest, which takes what is left
    assert outcome.member_power_w.sum(axis=3) == pytest.approx(outcome.power_w, rel=1e-6)
    hopeless = efficiency > 2 and "max_sinr_db" in keywords
    assert hopeless == ((outcome.member_power_w > 0).sum(axis=3).max() == 1)
    link_w = np.broadcast_to(outcome.power_w[..., None], members.shape)
    sites = np.take_along_axis(gains.astype(float), members.reshape(300, 1, 1, 8), axis=3).reshape(300, 2, 2, 4)
    psi = sites[:, [0, 1], [0, 1]] / (config.noise_w + sites[:, [1, 0], [0, 1]] * link_w[:, ::-1, 0])
    assert not (short[:, :, 0] & (psi < psi.max(axis=2, keepdims=True))).any()


def test_the_mcs_table_and_its_thresholds_match_sionna():
    rows = sorted((bits * rate / 1024, sinr_db) for _, bits, rate, sinr_db in STORED["mcs"]["rows"])
    assert pytest.approx([efficiency for efficiency, _ in rows]) == mcs.EFFICIENCIES
    gaps = [10 * np.log10(ours) - sinr_db for ours, (_, sinr_db) in zip(mcs.THRESHOLDS, rows) if sinr_db is not None]
    assert len(gaps) == 26 and np.abs(gaps).max() <= 0.7


@pytest.mark.parametrize(("loss_db", "errors"), [(0.0, 0.1), (1.2, 0.9)])
def test_a_block_is_lost_as_often_as_the_curve_says(loss_db, errors):
    config = make_config(MULTI, **ONE_LINK, users=1, places=1, rate_model="mcs")
    known, draws = np.full((1000, 1, 1, 1), mcs.THRESHOLDS[12] * 1.0001 * config.noise_w), np.linspace(0, 1, 1000)
    plan = np.zeros(known.shape, int), np.ones((1000, 1, 1)), config
    rates = evaluate_plan(known / 10 ** (loss_db / 10), *plan, known=known, draws=draws[:, None, None]).sum_rate_bps
    assert set(rates) == {0, mcs.EFFICIENCIES[12] * 180e3} and (rates == 0).mean() == pytest.approx(errors, abs=0.002)


@pytest.mark.parametrize("direction", ["downlink", "uplink"])
@pytest.mark.parametrize("sic", [True, False])
def test_a_member_needs_every_block_that_it_cancels(direction, sic):
    """The block that is decoded first is lost: in the downlink it has too few watts, and in the uplink a bad draw."""
    config, uplink = (
        make_config(MULTI, **ONE_LINK, users=2, rate_model="mcs", direction=direction, sic=sic),
        direction == "uplink",
    )
    gains, watts = np.array([[[[200, 199]]]]) * config.noise_w, [[[[0.2, 0.199 if uplink else 0.002]]]]
    rates = evaluate_plan(gains, [[[[0, 1]]]], watts, config, draws=[[[0.0 if uplink else 0.5, 0.5]]]).user_rates_bps[0]
    assert (rates > 0).tolist() == ([False, not sic] if uplink else [not sic, False])


FORMATS = ["dict", "box", "discrete", "factored", "watts"]


@pytest.mark.parametrize("action_format", FORMATS)
@pytest.mark.parametrize("direction", ["downlink", "uplink"])
@pytest.mark.parametrize("places", [1, 2, 3, 4])
def test_an_encoded_plan_plays_back(action_format, direction, places):
    keywords = {"cells": 2, "users": (4, 5), "subchannels": 2, "places": places, "direction": direction}
    env = gym.make_vec(MULTI, 6, **keywords, power="agent", action_format=action_format, coverage=False)
    rng, config, observations = np.random.default_rng(0), env.config, env.reset(seed=0)[0]
    members = random_members(rng, config, 6, empty=0.3 * (action_format in ("factored", "watts")))
    members[..., 0] = np.where((members < 0).all(axis=3), [[0], [4]], members[..., 0])
    power_w = random_watts(rng, config, members)
    action = encode_plan(members, power_w, config, observations)
    assert action in env.action_space
    _, rewards, *_, info = env.step(action)
    assert (np.sort(info["members"]) == np.sort(members)).all()
    planned = evaluate_plan(config.gains_from_observations(observations), members, power_w, config)
    if action_format in ("discrete", "factored"):  # levels are coarse, but a played plan is one of them
        power_w = info["member_power_w" if direction == "uplink" else "power_w"]
        planned = evaluate_plan(config.gains_from_observations(observations), info["members"], power_w, config)
        assert info["power_w"] == pytest.approx(planned.power_w)
    assert rewards == pytest.approx(planned.reward, rel=1e-3)


@pytest.mark.parametrize("action_format", ["dict", "box", "watts"])
@pytest.mark.parametrize("places", [2, 3, 4])
def test_agents_can_play_any_split(action_format, places):
    env = gym.make_vec(
        MULTI, 6, places=places, power="agent", split="agent", action_format=action_format, coverage=False
    )
    rng, config, observations = np.random.default_rng(0), env.config, env.reset(seed=0)[0]
    members = random_members(rng, config, 6, empty=0.3 * (action_format == "watts"))
    members[..., 0] = np.where(
        (members < 0).all(axis=3), np.cumsum([0, *config.cell_users[1:]])[:, None], members[..., 0]
    )
    watts = random_watts(rng, config, members, by_member=True)
    planned = evaluate_plan(config.gains_from_observations(observations), members, watts, config)
    info = env.step(encode_plan(members, watts, config, observations))[-1]
    assert info["user_rates_bps"] == pytest.approx(planned.user_rates_bps, rel=1e-3, abs=20)


@pytest.mark.parametrize("direction", ["downlink", "uplink"])
@pytest.mark.parametrize("stale", [{}, {"csi_delay": 1, "fading_correlation": 0.9}])
def test_block_errors_settle_at_a_tenth(direction, stale):
    blocks, errors, off_table = settled_errors(4, 400, direction=direction, **stale)
    free = off_table < HELD_SHARE * blocks
    assert free.mean() > 0.3 and errors[free].sum() / blocks[free].sum() == pytest.approx(0.1, abs=0.02)


@pytest.mark.parametrize(
    ("task", "keywords", "named"),
    [
        (MULTI, {"access": "oma", "places": 2}, "places"),
        (MULTI, {"places": 3, "split": "paper"}, "split"),
        (MULTI, {"places": 3, "split": [0.2, 0.8]}, "split"),
        (MULTI, {"split": [0.2, 0.2]}, "add up to 1"),
        (MULTI, {"split": "min_rate"}, "min_rate_bps"),
        (MULTI, {"direction": "uplink", "split": 0.2}, "split"),
        (MULTI, {"direction": "uplink", "max_power_w": 1}, "user_power_w"),
        (MULTI, {"user_power_w": 1}, "user_power_w"),
        (MULTI, {"sic": False, "sic_residual": 0.1}, "sic_residual"),
        (MULTI, {"priorities": [1, 2]}, "priorities"),
        (MULTI, {"objective": "max_min", "users": 9}, "max_min"),
        (FAIR, {"objective": "max_min"}, "max_min"),
    ],
)
def test_what_makes_no_sense_is_refused_by_name(task, keywords, named):
    with pytest.raises(ValueError, match=named):
        make_config(task, **keywords)
