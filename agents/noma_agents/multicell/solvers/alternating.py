"""Best pairs and best power in turn, from several starts."""

import numpy as np

from noma_agents.multicell.agent import JointAgent
from noma_agents.multicell.solvers.pairing import Pairing, improve_pairs
from noma_envs.jit import kernel
from noma_envs.multicell import MultiCellConfig
from noma_envs.multicell.slot import NO_WEIGHTS, Constants, play

_TURNS, _ROUNDS = 2, 4  # turns of (pairs, power) for a start, and Dinkelbach rounds in a turn


class Search:
    """Local optima differ mostly in which links are off, so each start toggles some links of the best plan so far.

    Subchannels are nearly independent. After the starts of a generation have been improved, each subchannel's best
    powers among them are therefore put together as one more start.

    Args:
        toggles: `[generations, starts, M, N]` booleans.
    """

    def __init__(self, config: MultiCellConfig, toggles: np.ndarray) -> None:
        self.config, self.toggles = config, np.ascontiguousarray(toggles)
        self.pairing = Pairing(config)

    @classmethod
    def quick(cls, config: MultiCellConfig) -> "Search":
        """One generation: every link on, then each cell off in turn. Beyond 7 cells, every seventh goes together."""
        groups = min(config.cells, 7)
        toggles = np.arange(config.cells) % groups == np.arange(-1, groups if groups > 1 else 0)[:, None]
        return cls(config, toggles[None, :, :, None].repeat(config.subchannels, axis=3))

    @classmethod
    def thorough(cls, config: MultiCellConfig) -> "Search":
        """`quick`, then seven generations of fixed random toggles, about two to a subchannel."""
        quick = cls.quick(config).toggles[0]
        toggles = np.random.default_rng(0).random((8, 16, *config.pairs.shape)) < min(0.4, 2 / config.cells)
        toggles[0, : len(quick)] = quick
        return cls(config, toggles)

    def __call__(
        self, gains: np.ndarray, weights: np.ndarray = NO_WEIGHTS
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Pairs, watts and rewards, for checked arrays."""
        config = self.config
        pairs = self.pairing.covering.repeat(len(gains), axis=0)
        start_w = config.typical_w
        power_w, rewards = np.full(pairs.shape, start_w, np.float32), np.full(len(gains), -1.0)
        tables = self.pairing.tables
        _search(
            gains, weights, config.constants, config.coverage, tables, self.toggles, start_w, pairs, power_w, rewards
        )
        return pairs, power_w, rewards


class Alternating(JointAgent):
    group = "model"

    def __init__(self, config: MultiCellConfig) -> None:
        super().__init__(config)
        self.search = Search.quick(config)

    def decide(self, observations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.search(self.config.gains_from_observations(observations))[:2]


@kernel
def _search(
    gains: np.ndarray,
    weights: np.ndarray,
    constants: Constants,
    coverage: bool,
    tables: tuple,
    toggles: np.ndarray,
    start_w: float,
    best_pairs: np.ndarray,
    best_power_w: np.ndarray,
    best_rewards: np.ndarray,
) -> None:
    generations, starts, cells, subchannels = toggles.shape
    users = gains.shape[3]
    copies = np.empty((starts, cells, subchannels, users), np.float32)
    copied_weights = np.empty((starts if len(weights) else 0, users), np.float32)
    pairs = np.empty((starts, cells, subchannels), np.int64)
    power_w, nats = np.empty(pairs.shape, np.float32), np.empty(pairs.shape, np.float32)
    user_rates, sum_rates, rewards = (
        np.zeros((starts, users), np.float32),
        np.empty(starts, np.float32),
        np.empty(starts),
    )
    for b in range(len(gains)):
        for s in range(starts):
            _copy(gains[b], copies[s])
            if len(weights):
                _copy(weights[b], copied_weights[s])
        for generation in range(generations):
            for s in range(starts):
                for m in range(cells):
                    for n in range(subchannels):
                        pairs[s, m, n], power_w[s, m, n] = best_pairs[b, m, n], best_power_w[b, m, n]
                        if toggles[generation, s, m, n]:
                            power_w[s, m, n] = 0.0 if power_w[s, m, n] > 0.05 * start_w else start_w
            for count in (starts, 1):
                g, p, w = copies[:count], pairs[:count], power_w[:count]
                for _ in range(_TURNS):
                    improve_pairs(g, w, copied_weights, constants, coverage, tables, p, nats)
                    play(g, p, tables[0], copied_weights, constants, _ROUNDS, w, user_rates, sum_rates, rewards)
                    for s in range(count):
                        if rewards[s] > best_rewards[b]:
                            best_rewards[b] = rewards[s]
                            _copy(pairs[s], best_pairs[b])
                            _copy(power_w[s], best_power_w[b])
                if count > 1:
                    improve_pairs(g, w, copied_weights, constants, coverage, tables, p, nats)
                    _recombine(nats, best_rewards[b] * 1e6 * np.log(2.0) / constants[1] * constants[4], power_w)


@kernel
def _recombine(nats: np.ndarray, price: float, power_w: np.ndarray) -> None:
    """Give start 0 each subchannel's powers from the start with the most rate less `price` per watt."""
    starts, cells, subchannels = nats.shape
    for n in range(subchannels):
        best, best_profit = 0, -np.inf
        for s in range(starts):
            profit = 0.0
            for m in range(cells):
                profit += nats[s, m, n] - price * power_w[s, m, n]
            if profit > best_profit:
                best, best_profit = s, profit
        for m in range(cells):
            power_w[0, m, n] = power_w[best, m, n]


@kernel
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    """Numba's own slice assignment takes seconds to compile."""
    source, target = source.reshape(-1), target.reshape(-1)
    for i in range(len(source)):
        target[i] = source[i]
