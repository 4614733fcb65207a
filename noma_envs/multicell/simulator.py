"""The multi-cell simulator."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from noma_envs import checks
from noma_envs.jit import kernel, small_kernel
from noma_envs.multicell import allocators, slot
from noma_envs.multicell.config import MultiCellConfig
from noma_envs.multicell.greedy import greedy_pairs
from noma_envs.multicell.pairs import repair_in_place
from noma_envs.radio.channel import Channel, ModelChannel
from noma_envs.radio.knowledge import Knowledge
from noma_envs.radio.scaling import scale_gains
from noma_envs.simulator import Info, Simulator
from noma_envs.threads import spread

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_HISTORY = 2**30

Decision = tuple[np.ndarray, np.ndarray | None, np.ndarray]  # pairs, watts, and the agents' splits or slot.NO_SHARES


class MultiCellSimulator(Simulator[MultiCellConfig]):
    def __init__(self, config: MultiCellConfig, batch: int, threads: int) -> None:
        super().__init__(config, batch, threads)
        links = (batch, *config.pairs.shape)  # copying the zeros is faster than making new arrays
        self.zeros = np.zeros(links, bool), np.zeros(links, np.float32), *slot.new_outputs(self.channel.gains)
        self.knowledge = None
        if config.imperfect:
            if batch * config.observation_size * (config.csi_delay + 1) > MAX_HISTORY:
                raise ValueError(f"csi_delay x gains x environments is over the limit of {MAX_HISTORY:,}")
            self.knowledge = Knowledge(self.channel.gains.shape, config.csi_delay, config.csi_error_db, config.max_gain)
        self.ledger: Any = config.ledger(batch)
        self.features: Any = None
        self.next_state = None
        self.weights = slot.NO_WEIGHTS
        self.informer = self.knowledge or self.channel  # whose `gains` the base stations know
        tables = config.pairs  # a config's attributes are slow to read, so every step takes these from here
        self.fixed = tables.users, tables.first_user, tables.places * tables.coverage, config.constants, config.two_pass
        self.noise_w, self.observed = config.noise_w, (batch, config.observation_size)

    def model_channel(self) -> Channel:
        config = self.config
        return ModelChannel(config, self.batch, self.threads, config.sites_m, config.pairs.home, config.subchannels)

    def begin(self, keys: np.ndarray, mask: np.ndarray, start: np.ndarray | None) -> None:
        if self.ledger:  # first, because a user's traffic may fail
            self.ledger.restart(keys, mask, self.episode_length)
            self._read_ledger()
        self.channel.restart(keys, mask, start)
        if self.knowledge:
            self.knowledge.restart(self.channel.gains, keys, mask)

    def advance(self, mask: np.ndarray) -> None:
        self.channel.advance(mask)
        if self.knowledge:
            self.knowledge.advance(self.channel.gains, mask)
        if self.ledger:
            self.ledger.state = self.next_state
            self._read_ledger()

    def _read_ledger(self) -> None:
        self.features = self.ledger.features()
        self.weights = self.config.user_weights(self.features)

    def check(self, action: Any, lead: tuple[int, ...]) -> Decision:
        controls = self.config.controls
        pairs, power_w = controls.decode(action, lead)
        return pairs, power_w, controls.shares(action, lead) if controls.with_split else slot.NO_SHARES

    def play(self, decision: Decision) -> tuple[np.ndarray, Info]:
        config = self.config
        pairs, power_w, shares = decision
        rewards, info, self.next_state, by_user = self._outcome(pairs, power_w, shares)
        if config.reward == "team":
            return rewards, info
        info["team_reward"] = rewards.copy()
        if config.reward == "over_greedy":
            return rewards - self._outcome(greedy_pairs(self.informer.gains, config), None, slot.NO_SHARES)[0], info
        if config.reward == "cell":
            info["agent_rewards"] = self._cell_rewards(info, by_user).repeat(config.subchannels, axis=1)
        elif config.reward == "difference":
            info["agent_rewards"] = rewards[:, None] - self._without_each_link(pairs, info["power_w"], shares)
        else:
            return self._own_reward(info), info
        return rewards, info

    def _outcome(self, pairs: np.ndarray, power_w: np.ndarray | None, shares: np.ndarray) -> tuple[Any, Info, Any, Any]:
        """The team's reward and the info; and the ledger's next state and reward for each user, if there is one."""
        known, weights, threads = self.informer.gains, self.weights, self.threads
        users, first_user, places, constants, two_pass = self.fixed
        repaired, watts, user_rates, sum_rates, rewards = map(np.ndarray.copy, self.zeros)
        if power_w is None and (schedule := self.config.schedule):
            power_w = watts
            spread(slot.allocate, threads)(
                known, pairs, users, first_user, places, weights, constants, schedule[0], schedule[1],
                repaired, power_w, user_rates, sum_rates, rewards,
            )  # fmt: skip
        else:
            if places:
                repair_in_place(pairs, users, first_user, places, repaired)
            if power_w is None:
                power_w = self._allocated(pairs)
            if not two_pass:
                spread(slot.play, threads)(
                    known, pairs, users, weights, constants, 0, power_w, user_rates, sum_rates, rewards
                )
        if two_pass:
            user_rates.fill(0)
            spread(slot.realise, threads)(
                self.channel.gains, known, pairs, users, weights, constants, shares,
                power_w, user_rates, sum_rates, rewards,
            )  # fmt: skip
        info = slot_info(user_rates, sum_rates, pairs, repaired, power_w)
        config, state, by_user = self.config, None, None
        if self.ledger:
            by_user, entries, state = self.ledger.settle(user_rates, self.slots, self.episode_length)
            rewards = np.empty(self.batch)
            _add_up(by_user, power_w, config.cost_per_w, rewards)
            info |= entries
        if config.min_rate_bps:
            info["violations"] = user_rates < config.min_rate_bps
            rewards -= config.min_rate_penalty * info["violations"].sum(axis=1)
        return rewards, info, state, by_user

    def _allocated(self, pairs: np.ndarray) -> np.ndarray:
        """The watts of an allocator that runs outside the kernel."""
        config: Any = self.config
        weights = {"weights": self.weights.copy()} if self.ledger else {}
        watts = config.allocator(self.informer.gains.copy(), pairs.copy(), config, **weights)
        return allocators.checked_power("the allocator's powers", config, watts, self.batch)

    def _cell_rewards(self, info: Info, by_user: np.ndarray | None) -> np.ndarray:
        """`[B, M]`: the objective of each cell taken alone."""
        config = self.config
        starts, power_w = config.pairs.first_user[:-1], info["power_w"].sum(axis=2, dtype=np.float64)
        if by_user is not None:
            rewards = np.add.reduceat(by_user, starts, axis=1) - config.cost_per_w * power_w
        else:
            idle_w, bill_per_w = config.constants[3:5]
            rates_bps = np.add.reduceat(info["user_rates_bps"], starts, axis=1, dtype=np.float64)
            rewards = slot.reward(rates_bps, power_w, idle_w / config.cells if bill_per_w else idle_w, bill_per_w)
        if config.min_rate_bps:
            rewards -= config.min_rate_penalty * np.add.reduceat(info["violations"], starts, axis=1, dtype=np.int64)
        return rewards

    def _without_each_link(self, pairs: np.ndarray, power_w: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """`[B, links]`: the team's reward had that link been off."""
        rewards = np.empty((self.batch, pairs[0].size))
        for link in range(pairs[0].size):
            silenced = power_w.copy()
            silenced.reshape(self.batch, -1)[:, link] = 0
            rewards[:, link] = self._outcome(pairs, silenced, shares)[0]
        return rewards

    def _own_reward(self, info: Info) -> np.ndarray:
        config: Any = self.config
        given = config.reward({key: value.copy() for key, value in info.items()}, config)
        rewards = checks.array("the reward function's result", given, (self.batch,), np.float64)
        if not np.isfinite(rewards).all():
            raise ValueError("the reward function gave a NaN or an infinity")
        return rewards

    def observe(self) -> np.ndarray:
        observations = np.empty(self.observed, np.float32)
        spread(scale_gains, self.threads)(self.informer.gains, self.noise_w, observations)
        if self.ledger:
            _append_ledger(self.features, self.slots, self.episode_length, observations)
        return observations

    def blank_info(self) -> Info:
        config = self.config
        repaired, power_w, user_rates, sum_rates, _ = map(np.ndarray.copy, self.zeros)
        info, users = (
            slot_info(user_rates, sum_rates, np.zeros(power_w.shape, np.int64), repaired, power_w),
            user_rates.shape,
        )
        info |= {key: np.zeros(users, np.int64) for key in config.user_counts}
        if config.min_rate_bps:
            info["violations"] = np.zeros(users, bool)
        if config.reward != "team":
            info["team_reward"] = np.zeros(self.batch)
        if config.reward in ("cell", "difference"):
            info["agent_rewards"] = np.zeros((self.batch, config.cells * config.subchannels))
        return info

    def draw(self, figure: Figure, index: int) -> None:
        from noma_envs.multicell.drawing import draw

        draw(figure, self.config, *self.scene(index))


def slot_info(user_rates_bps: Any, sum_rates_bps: Any, pairs: Any, repaired: Any, power_w: Any) -> Info:
    return {
        "user_rates_bps": user_rates_bps,
        "sum_rate_bps": sum_rates_bps,
        "pairs": pairs,
        "repaired": repaired,
        "power_w": power_w,
    }


@small_kernel
def _add_up(by_user: np.ndarray, power_w: np.ndarray, cost_per_w: float, rewards: np.ndarray) -> None:
    for b in range(len(rewards)):
        rewards[b] = by_user[b].sum() - cost_per_w * power_w[b].sum()


@kernel
def _append_ledger(features: np.ndarray, slots: np.ndarray, length: int, observations: np.ndarray) -> None:
    """End each observation with the users' features, and the share of the episode that is left."""
    flat = features.reshape(len(slots), -1)
    start = np.uint64(observations.shape[1] - 1 - flat.shape[1])
    for b in range(len(slots)):
        for i in range(flat.shape[1]):
            observations[b, start + np.uint64(i)] = flat[b, i]
        observations[b, -1] = max(1 - slots[b] / length, 0.0) if slots[b] >= 0 else 0.0
