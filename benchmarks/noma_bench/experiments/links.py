"""Link adaptation's block errors and what it costs the schedulers, and the general allocator's quality."""

import itertools
import time
from typing import Any

import gymnasium
import numpy as np

from noma_agents.catalogue import find
from noma_bench import protocol, statistics
from noma_bench.experiments.lab import Lab, Study
from noma_envs import make_config, multicell
from noma_envs.allocation import allocators
from noma_envs.part import Slot
from noma_envs.phy import mcs
from noma_envs.phy.outer_loop import MOST_DB

MULTI, TRAFFIC = "NOMA-MultiCell-v0", "NOMA-MultiCellTraffic-v0"
HELD_SHARE = 0.05  # of a user's blocks, off either end of the table


def settled_errors(batch: int, slots: int, **keywords: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each user's blocks, errors, and blocks off the table's ends `[B, K]`, in the second half of an episode.

    The groups are random. A block is off the table if the SINR that its sender expects, less the offset, is under the
    first threshold or over the last.
    """
    env: Any = gymnasium.make_vec(MULTI, batch, rate_model="mcs", episode_length=slots, **keywords)
    config, observations, counts = env.config, env.reset(seed=0)[0], np.zeros((3, batch, env.config.total_users))
    env.action_space.seed(0)
    for slot in range(slots):
        seen, (observations, *_, info) = observations, env.step(env.action_space.sample())
        if 2 * slot >= slots:
            members, watts = info["members"], info["member_power_w"]
            users = np.arange(batch)[:, None, None, None], members
            expected = multicell.evaluate_plan(config.gains_from_observations(seen), members, watts, config).sinrs
            expected /= 10 ** (config.layout.read("offsets", seen)[users] * MOST_DB / 10)
            counts[:2] += info["blocks"], info["block_errors"]
            np.add.at(
                counts[2], users, (watts > 0) & ((expected < mcs.THRESHOLDS[0]) | (expected > mcs.TOP_SINR * 1.1))
            )
    return counts[0], counts[1], counts[2]


def block_errors(lab: Lab) -> None:
    rows = []
    knowledge: dict[str, dict[str, Any]] = {"fresh": {}, "one slot old": {"csi_delay": 1, "fading_correlation": 0.9}}
    cases = list(itertools.product(("downlink", "uplink"), ("dinkelbach", "equal"), knowledge))
    for direction, power, known in lab.some(cases):
        batch, slots = (2, 8) if lab.quick else (32, 1000)
        blocks, errors, off_table = settled_errors(batch, slots, direction=direction, power=power, **knowledge[known])
        free = off_table < HELD_SHARE * blocks
        figures = {
            "errors %, users within the table": errors[free].sum() / max(blocks[free].sum(), 1),
            "such users %": free.mean(),
            "errors %, all users": errors.sum() / blocks.sum(),
        }
        cells = {"direction": direction, "power": power, "gains": known}
        rows.append(cells | {label: f"{100 * share:.1f}" for label, share in figures.items()})
    note = (
        f"A user is within the table if under {HELD_SHARE:.0%} of its blocks are off its ends. Old gains correlate 0.9."
    )
    lab.table("block-errors", "Block errors in slots 500 to 1,000 of 32 episodes, with random pairs", rows, [note])


def _rescaled(lab: Lab, name: str, config: multicell.MultiCellConfig) -> tuple[Any, float]:
    """A scheduler with the scale of its weights, which trades drops against energy, chosen anew on validation."""
    kind, episodes = find(name, config), 2 if lab.quick else protocol.EPISODES["validation"]
    scale, *rest = kind.shipped_parameters(config)
    policies = {shift: kind(config, (scale + shift, *rest)) for shift in lab.some((0.0, 0.6, -0.6, -1.2, 1.2))}
    best = max(
        policies, key=lambda shift: protocol.play(policies[shift], config, "validation", episodes)["reward"].mean()
    )
    return policies[best], best


def mcs_cost(lab: Lab) -> None:
    """Shannon's rates with a cap at the table's top tell what the cap alone costs."""
    models: dict[str, dict[str, Any]] = {
        "Shannon": {},
        "Shannon, capped at the table's top": {"max_sinr_db": 10 * np.log10(2 ** mcs.EFFICIENCIES[-1].item() - 1)},
        "mcs": {"rate_model": "mcs"},
    }
    rows = []
    for name, delay in list(itertools.product(("delay-aware", "max-weight"), (0, 1)))[: 1 if lab.quick else None]:
        paid = None
        for label, keywords in models.items():
            config = make_config(TRAFFIC, csi_delay=delay, **keywords, **{"episode_length": 12} if lab.quick else {})
            policy, shift = _rescaled(lab, name, config)
            metrics = protocol.measure(protocol.play(policy, config, "test", lab.episodes), config)
            rewards = metrics["reward"]
            rise = "" if paid is None else str(statistics.difference(paid[None], rewards[None], -paid))
            paid = rewards if paid is None else paid
            cells = {"scheduler": name, "csi_delay": str(delay), "rates": label, "scale shift": f"{shift:+.1f}"}
            cells |= {"cost": f"{-rewards.mean():.3f}", "rise over Shannon %": rise}
            cells["drops %"], cells["mJ a slot"] = (
                f"{metrics[key].mean():.2f}" for key in ("drop_percent", "energy_mj")
            )
            rows.append(cells)
    lab.table("mcs-cost", "Traffic's schedulers when paid in blocks, with paired 95% intervals", rows)


def allocator(lab: Lab) -> None:
    minimum = {"min_rate_bps": 1e5, "min_rate_penalty": 1.0}
    cases: list[dict[str, Any]] = [
        {"split": "min_rate", **minimum},
        {"direction": "uplink", **minimum},
        {"split": "min_rate", "places": 3, "subchannels": 2, **minimum},
        {"direction": "uplink"},
        {"places": 3},
        {"max_sinr_db": 20},
    ]
    rows = []
    for keywords in lab.some(cases):
        config, slot = make_config(MULTI, **{"users": 6, "subchannels": 3} | keywords), Slot()
        slot.batch, rng = lab.episodes, np.random.default_rng(0)
        slot.known = config.gains_from_observations(protocol.start(config, "test", slot.batch).observe())
        config.prepare(slot)
        pairs = rng.integers(config.pairs.counts[:, None], size=(slot.batch, *config.pairs.shape))
        members = config.pairs.members_of(multicell.repair(pairs, config))
        allocators.searched_watts(config, slot, members)  # which compiles
        cells = {"keywords": ", ".join(f"{key}={value}" for key, value in keywords.items())}
        for label, effort in (("default", 0), ("200 restarts", 200)):
            began = time.thread_time()
            watts = allocators.searched_watts(config, slot, members, effort=effort)
            seconds = time.thread_time() - began
            watts = watts if allocators.by_member(config) else watts.sum(axis=3)
            cells[f"{label}: reward"] = (
                f"{multicell.evaluate_plan(slot.known, members, watts, config).reward.mean():.3f}"
            )
            cells[f"{label}: CPU µs"] = f"{1e6 * seconds / slot.batch:,.0f}"
        rows.append(cells)
    lab.table("allocator", "The general allocator on random groups, with 3 cells of 6 users on 3 subchannels", rows)


STUDIES: dict[str, Study] = {"block-errors": block_errors, "mcs-cost": mcs_cost, "allocator": allocator}
