"""Best pairs and best power in turn, from several starts."""

from typing import NamedTuple

import numpy as np

from noma_agents.chunks import chunks
from noma_agents.multicell.solvers.covering import UNPRICED_SETS
from noma_agents.multicell.solvers.pairing import OneSlotSolver, Pairing, Tables, improve_pairs
from noma_agents.multicell.solvers.slot import play
from noma_envs import checks
from noma_envs.jit import kernel
from noma_envs.multicell import MultiCellConfig
from noma_envs.rules import NO_WEIGHTS

_TURNS, _ROUNDS = 2, 4  # turns of (pairs, power) for a start, and Dinkelbach rounds in a turn
_GENERATIONS, _STARTS = 8, 16  # in one run of the thorough search
# The most runs, and the `Pairing.steps` that they may take together: with small cells, and with crowded ones.
_RUNS, _RUN_STEPS = 4, 8000
_CROWDED_RUNS, _CROWDED_RUN_STEPS = 8, 10**6


class Plans(NamedTuple):
    pairs: np.ndarray  # [B, M, N]
    power_w: np.ndarray  # [B, M, N]
    rewards: np.ndarray  # [B]

    def part(self, slots: slice) -> "Plans":
        """A view."""
        return Plans(self.pairs[slots], self.power_w[slots], self.rewards[slots])

    def take_better(self, other: "Plans") -> None:
        better = other.rewards > self.rewards
        for ours, theirs in zip(self, other, strict=True):
            ours[better] = theirs[better]


class Search:
    """Local optima differ mostly in which links are off, so each start toggles some links of the best plan so far.

    Subchannels are nearly independent. After the starts of a generation have been improved, each subchannel's best
    powers among them are therefore put together as one more start. Each run begins afresh with every link on, and the
    best run wins.

    Args:
        toggles: `[runs, generations, starts, M, N]` booleans.
        rough: Search with swap matching, and use exact pairing only on each run's best plan.
    """

    def __init__(self, config: MultiCellConfig, toggles: np.ndarray, rough: bool = False) -> None:
        self.config, self.toggles = config, np.ascontiguousarray(toggles)
        self.pairing = Pairing(config)
        self.rough_pairing = Pairing(config, exact=False) if rough else None

    @classmethod
    def quick(cls, config: MultiCellConfig) -> "Search":
        """One generation: every link on, then each cell off in turn. Beyond 7 cells, every seventh goes together."""
        groups = min(config.cells, 7)
        toggles = np.arange(config.cells) % groups == np.arange(-1, groups if groups > 1 else 0)[:, None]
        return cls(config, toggles[None, None, :, :, None].repeat(config.subchannels, axis=4))

    @classmethod
    def thorough(cls, config: MultiCellConfig, effort: int = 1, seed: int = 0) -> "Search":
        """Runs of eight generations of random toggles, about two to a subchannel. `effort` multiplies their number.

        The first run begins with `quick`'s starts. The others begin with about three links on in each subchannel,
        because under strong interference the best plans have few, and are far from each other. In
        crowded cells exact pairing takes fifty times as long as swap matching, and more runs are worth more.
        """
        quick, rng = cls.quick(config), np.random.default_rng(seed)
        crowded = config.coverage and 2 ** max(config.cell_users) > UNPRICED_SETS
        if crowded:
            runs = min(_CROWDED_RUNS, _CROWDED_RUN_STEPS // Pairing(config, exact=False).steps)
        else:
            runs = min(_RUNS, _RUN_STEPS // quick.pairing.steps, config.cells // 2)
        shape = (_GENERATIONS, _STARTS, *config.pairs.shape)
        toggles = np.empty((max(runs, 1) * checks.integer("effort", effort, 1), *shape), bool)
        for index, run in enumerate(toggles):
            run[:] = rng.random(shape) < min(0.4, 2 / config.cells)
            if index:
                run[0] = rng.random(shape[1:]) > min(0.5, 3 / config.cells)
        toggles[0, 0, : quick.toggles.shape[2]] = quick.toggles[0, 0]
        return cls(config, toggles, rough=crowded)

    def __call__(self, gains: np.ndarray, weights: np.ndarray = NO_WEIGHTS) -> Plans:
        """The best plans found, for checked arrays."""
        best = self._run(self.toggles[0], gains, weights)
        for toggles in self.toggles[1:]:
            best.take_better(self._run(toggles, gains, weights))
        return best

    def _run(self, toggles: np.ndarray, gains: np.ndarray, weights: np.ndarray) -> Plans:
        pairs = self.pairing.covering.repeat(len(gains), axis=0)
        plans = Plans(pairs, np.full(pairs.shape, self.config.typical_w, np.float32), np.full(len(gains), -1.0))
        self._improve(plans, self.rough_pairing or self.pairing, toggles, gains, weights)
        if self.rough_pairing:
            self._improve(plans, self.pairing, np.zeros_like(toggles[:1, :1]), gains, weights)
        return plans

    def _improve(
        self, plans: Plans, pairing: Pairing, toggles: np.ndarray, gains: np.ndarray, weights: np.ndarray
    ) -> None:
        config = self.config
        problem, start_w = (config.rules, config.budgets_w, config.coverage, pairing.tables), config.typical_w
        generation_steps = (_TURNS + 1) * toggles.shape[1] * pairing.steps
        for some in chunks(len(gains), len(toggles) * generation_steps):
            for generations in chunks(len(toggles), generation_steps):
                _search(gains[some], weights[some], *problem, toggles[generations], start_w, *plans.part(some))


class Alternating(OneSlotSolver):
    def __init__(self, config: MultiCellConfig) -> None:
        super().__init__(config)
        if config.min_rate_penalty:
            self.caveat = "blind to the penalty"

    def prepare(self) -> None:
        self.search = Search.quick(self.config)

    def plan(self, gains: np.ndarray, *demands: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.search(gains, *demands)[:2]


@kernel
def _search(
    gains: np.ndarray,
    weights: np.ndarray,
    rules: np.ndarray,
    budgets_w: np.ndarray,
    coverage: bool,
    tables: Tables,
    toggles: np.ndarray,
    start_w: float,
    best_pairs: np.ndarray,
    best_power_w: np.ndarray,
    best_rewards: np.ndarray,
) -> None:
    """Improve the three `best_` arrays in place. A generation's starts are played as a batch of copies of one slot."""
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
            for count in (starts, 1):  # every start, then the one that `_recombine` makes of them
                g, p, w = copies[:count], pairs[:count], power_w[:count]
                for _ in range(_TURNS):
                    improve_pairs(g, w, copied_weights, rules, coverage, tables, p, nats)
                    play(
                        g, p, tables.users, copied_weights, rules, budgets_w, _ROUNDS, w, user_rates, sum_rates, rewards
                    )
                    for s in range(count):
                        if rewards[s] > best_rewards[b]:
                            best_rewards[b] = rewards[s]
                            _copy(pairs[s], best_pairs[b])
                            _copy(power_w[s], best_power_w[b])
                if count > 1:
                    improve_pairs(g, w, copied_weights, rules, coverage, tables, p, nats)
                    price = best_rewards[b] * 1e6 * np.log(2.0) / rules[0].subchannel_hz * rules[0].bill_per_w
                    _recombine(nats, price, power_w)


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
