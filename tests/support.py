"""Plain-loop models and helpers that several test files use."""

import itertools
import json
import math
from pathlib import Path

import numpy as np

from noma_agents.episodes import Snapshots

MULTI, FAIR, TRAFFIC = "NOMA-MultiCell-v0", "NOMA-MultiCellFair-v0", "NOMA-MultiCellTraffic-v0"
LARGE, FLAT, SELECTIVE = "NOMA-MultiCellLarge-v0", "NOMA-Clustering-v0", "NOMA-ClusteringSelective-v0"
DATA = Path(__file__).parent / "data"
ROOT = Path(__file__).parents[1]


def cases(name):
    return json.loads((DATA / f"{name}.json").read_text())["cases"]


def snapshots(config, count, seed=1):
    observations = Snapshots(config, seed).draw(count)
    return observations, config.gains_from_observations(observations)


def random_plan(config, count, seed=0):
    rng = np.random.default_rng(seed)
    pairs = rng.integers(config.pairs.counts[:, None], size=(count, *config.pairs.shape))
    return pairs, (config.typical_w * rng.uniform(0, 1, pairs.shape)).astype(np.float32)


def cell_options(config, m):
    first = sum(config.cell_users[:m])
    return list(itertools.combinations(range(first, first + config.cell_users[m]), config.places))


def covering_choices(config, m):
    options, wanted = cell_options(config, m), min(config.cell_users[m], config.places * config.subchannels)
    for choice in itertools.product(range(len(options)), repeat=config.subchannels):
        if not config.coverage or len({user for pair in choice for user in options[pair]}) == wanted:
            yield choice


def loop_rates(config, gains, pairs, power_w, known=None, weights=None):
    """One slot's user rates, straight from the equations."""
    known = gains if known is None else known
    rates = np.zeros(config.total_users)
    for m, n in np.ndindex(*pairs.shape):

        def psi(table, k, m=m, n=n):
            others = sum(float(table[c, n, k]) * float(power_w[c, n]) for c in range(config.cells) if c != m)
            return float(table[m, n, k]) / (config.noise_w + others)

        users, p = cell_options(config, m)[pairs[m, n]], float(power_w[m, n])
        if config.access == "oma":
            rates[users[0]] += math.log2(1 + p * psi(gains, users[0]))
            continue
        strong, weak = sorted(users, key=lambda k: -psi(known, k))
        a, b = psi(known, strong), psi(known, weak)
        if config.split == "paper":
            share = b / (a + b) if a else 0
        elif config.split == "weighted":
            grid = np.concatenate([[0], np.geomspace(1e-7, 1, 40_001)])
            value = weights[strong] * np.log1p(grid * p * a) - weights[weak] * np.log1p(grid * p * b)
            share = grid[value.argmax()]
        else:
            share = config.split
        a, b = psi(gains, strong), min(psi(gains, strong), psi(gains, weak))
        rates[strong] += math.log2(1 + share * p * a / (1 + config.sic_residual * (1 - share) * p * a))
        rates[weak] += math.log2(1 + (1 - share) * p * b / (1 + share * p * b))
    return rates * config.subchannel_hz


def loop_powers(config, y, bandwidth_hz):
    """The cumulative powers q_1..q_c for falling y, or None if the cluster is infeasible on this subcarrier."""
    phi, margin = 2 ** (config.min_rate_bps / bandwidth_hz), 10 ** (config.sic_margin_db / 10)
    q = [config.max_power_w / config.subcarriers]
    for i in range(len(y) - 1, 0, -1):
        q.insert(0, min(((1 + q[0] * y[i]) / phi - 1) / y[i], (q[0] - margin / y[i - 1]) / 2))
    return q if len(y) == 1 or (min(q) > 0 and q[0] * y[0] >= phi - 1) else None


def loop_cluster(config, gains, owners, members):
    """Each member's rate, or None if the cluster is infeasible."""
    band = [j for j, owner in enumerate(owners) if owner in members]
    rates = dict.fromkeys(members, 0.0)
    for j in band:
        order = sorted(members, key=lambda k, j=j: -gains[j, k])
        y = [float(gains[j, k]) / config.noise_w for k in order]
        if (q := loop_powers(config, y, len(band) * config.subcarrier_hz)) is None:
            return None
        for k, y_k, above, below in zip(order, y, q, [0, *q]):
            rates[k] += config.subcarrier_hz * math.log2((1 + above * y_k) / (1 + below * y_k))
    return rates


def row(action, index):
    return {key: value[index] for key, value in action.items()} if isinstance(action, dict) else action[index]


def per_agent(env, action):
    """The PettingZoo actions that add up to a central one."""
    agents, space = env.possible_agents, env.action_space("agent_0")
    if isinstance(action, dict):
        shaped = {key: v.reshape(len(agents), *space[key].shape) for key, v in action.items()}
        return {a: {key: v[i] for key, v in shaped.items()} for i, a in enumerate(agents)}
    if not space.shape:
        return dict(zip(agents, action))
    if np.issubdtype(space.dtype, np.integer):
        return dict(zip(agents, action.reshape(len(agents), -1)))
    config, actions, at = env.unwrapped.config, {}, 0
    extra = space.shape[0] - max(config.cell_users)
    for agent, size in zip(agents, np.repeat(config.cell_users, config.subchannels)):
        padding = np.ones(max(config.cell_users) - size, np.float32)  # top scores, which must be ignored
        actions[agent] = np.concatenate([action[at : at + size], padding, action[at + size : at + size + extra]])
        at += size + extra
    return actions
