"""Random link keywords and plans, and their outcome by plain loops in float64."""

import math

import numpy as np

import noma_envs
from support import MULTI


def random_config(rng, **fixed):
    def pick(*options):
        return options[rng.integers(len(options))]

    places, cells = fixed.get("places", pick(1, 2, 2, 3, 4)), fixed.get("cells", pick(1, 2, 3))
    keywords = {"cells": cells, "users": places + 1, "subchannels": pick(1, 2, 3), "places": places}
    keywords |= pick({}, {}, {"sic": False}, {"sic_residual": 0.05}) | pick({}, {}, {"max_sinr_db": 12})
    keywords |= {"min_rate_bps": pick(3e4, 2e5), "min_rate_penalty": pick(0.0, 0.3)}
    keywords |= {"objective": pick("energy_efficiency", "sum_rate", *["max_min"] * (keywords["subchannels"] > 1))}
    keywords |= pick({}, {"priorities": rng.uniform(0.2, 3, cells * (places + 1)).tolist()})
    if fixed.get("direction", pick("uplink", "downlink", "downlink")) == "uplink":
        keywords["direction"] = "uplink"
    else:
        listed = rng.dirichlet(np.ones(places)).tolist()
        keywords["split"] = pick("fractional", "min_rate", "weighted", listed, *["paper", 0.3] * (places <= 2))
    return noma_envs.make_config(MULTI, **keywords | fixed)


def random_members(rng, config, batch, empty=0.2):
    members = np.empty((batch, *config.pairs.shape, config.places), np.int64)
    for b, m, n in np.ndindex(*members.shape[:3]):
        members[b, m, n] = sum(config.cell_users[:m]) + rng.permutation(config.cell_users[m])[: config.places]
    return np.where(rng.random(members.shape) < empty, -1, members)


def random_gains(rng, config, batch, low_db=10, high_db=35):
    """Per watt and over the noise, they are this high within a cell, and 15 dB lower between cells."""
    gains_db = rng.uniform(low_db, high_db, (batch, *config.gain_shape))
    gains_db -= 15 * (config.pairs.home != np.arange(config.cells)[:, None, None])
    return (config.noise_w * 10 ** (gains_db / 10)).astype(np.float32)


def random_watts(rng, config, members, by_member=False):
    shape = members.shape if by_member or config.phy.uplink else members.shape[:3]
    return (rng.uniform(0.1, 1, shape) * (rng.random(shape) > 0.15) * 0.2 / config.subchannels).astype(np.float32)


def loop_split(config, psi, weights, link_w):
    """The watts of members that are listed from the strongest down."""
    split, residual = config.split, config.sic_residual if config.sic else 1
    if len(psi) == 1:
        return [link_w]
    if split == "min_rate":
        target, watts = 2 ** (config.min_rate_bps * 1.0001 / config.subchannel_hz) - 1, []
        for one in psi[:0:-1]:
            left = link_w - sum(watts)
            needed = target * (left + residual * sum(watts) + 1 / one) / (1 + target)
            watts.insert(0, needed if needed <= left else 0)
        return [link_w - sum(watts), *watts]
    if split == "weighted":  # each thin layer of the power goes to whoever gains most from it
        edges = link_w * np.concatenate([[0], np.geomspace(1e-7, 1, 20_000)])
        worth = np.array(weights)[:, None] / (1 / np.array(psi)[:, None] + (edges[1:] + edges[:-1]) / 2)
        return np.bincount(worth.argmax(axis=0), np.diff(edges), len(psi)).tolist()
    if split == "fractional":
        parts = [one**-0.4 for one in psi]
    else:
        parts = psi[::-1] if split == "paper" else split[: len(psi)] if isinstance(split, tuple) else [split, 1 - split]
    return [link_w * part / sum(parts) for part in parts]


def loop_plan(config, gains, known, members, power_w):
    """One environment's user rates, reward, and each member's watts."""
    gains, known = gains.astype(float) / config.noise_w, known.astype(float) / config.noise_w
    weights = np.array(config.priorities or [1.0] * config.total_users)
    uplink, residual, given = config.phy.uplink, config.sic_residual if config.sic else 1, power_w.ndim == 3
    watts = np.where(members >= 0, power_w, 0.0) if given else np.zeros(members.shape)
    link_w, rates = watts.sum(axis=2) if given else power_w * (members >= 0).any(axis=2), np.zeros(config.total_users)
    for m, n in np.ndindex(*link_w.shape):

        def psi(table, u, m=m, n=n):
            k, others = members[m, n, u], [c for c in range(config.cells) if c != m]
            if uplink:
                heard = sum(table[m, n, j] * p for c in others for j, p in zip(members[c, n], watts[c, n]))
            else:
                heard = sum(table[c, n, k] * link_w[c, n] for c in others)
            return table[m, n, k] / (1 + heard)

        places = [u for u in range(config.places) if members[m, n, u] >= 0]
        places.sort(key=lambda u: (-psi(known, u) * (watts[m, n, u] if uplink else 1), members[m, n, u]))
        users = members[m, n, places]
        if places and not given:
            watts[m, n, places] = loop_split(config, [psi(known, u) for u in places], weights[users], link_w[m, n])
        p, true = watts[m, n, places], np.array([psi(gains, u) for u in places])
        for rank, k in enumerate(users):
            if uplink:
                q = p * true
                sinr = q[rank] / (1 + q[rank + 1 :].sum() + residual * q[:rank].sum())
            else:
                worst = true[: rank + 1].min() if config.sic else true[rank]
                sinr = p[rank] / (1 / worst + p[:rank].sum() + residual * p[rank + 1 :].sum())
            cap = math.inf if config.max_sinr_db is None else 10 ** (config.max_sinr_db / 10)
            rates[k] += config.subchannel_hz * math.log2(1 + min(sinr, cap))
    reward = (min if config.objective == "max_min" else sum)(rates * weights) / 1e6
    if config.objective == "energy_efficiency":
        reward /= link_w.sum() / config.amplifier_efficiency + config.cells * config.circuit_power_w
    return rates, reward - config.min_rate_penalty * (rates < config.min_rate_bps).sum(), watts
