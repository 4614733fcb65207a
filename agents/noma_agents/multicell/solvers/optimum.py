"""The joint optimum of a slot, or the best known plan where that is out of reach."""

from typing import Any

import numpy as np

from noma_agents.multicell.listing import OPTIMUM_NEEDS
from noma_agents.multicell.solvers import slot
from noma_agents.multicell.solvers.alternating import Plans, Search
from noma_agents.multicell.solvers.pairing import OneSlotSolver
from noma_agents.multicell.solvers.relaxation import Relaxation
from noma_agents.needs import HOME_CELLS, NO_ADDED_ACTIONS, NO_OWN_PARTS, ONE_SLOT, unmet
from noma_envs.interface.scaling import LIMIT
from noma_envs.multicell import MultiCellConfig

TOLERANCE = 1e-3  # the relative gap in the relaxation at which a slot counts as solved

_ITERATIONS, _POLISH_ROUNDS = 6, 24
_NUDGES = np.array([1.5, 1 / 1.5, 1.15, 1 / 1.15], np.float32)
_MOST_NUDGED_LINKS = 64  # the work goes as their square, and one link among more matters little

# The keywords that the table covers at every value that `OPTIMUM_NEEDS` lets through: all those that only shape the
# gains or the interface, and these.
_COVERED_SECTIONS = ("scenario", "propagation", "replay", "band", "interface", "episode")
_COVERED = {"access", "places", "split", "power", "coverage", "max_power_w"}
_COVERED |= {"objective", "circuit_power_w", "amplifier_efficiency", "min_rate_bps"}


def is_covered(config: MultiCellConfig) -> bool:
    """Whether the task is the problem that the table solves. Any keyword that is not listed must have its default."""
    covered = _COVERED.union(*(getattr(config, name).keywords() for name in _COVERED_SECTIONS))
    covered |= {"sic", "sic_residual"} if config.places == 1 else set()
    defaults = MultiCellConfig.defaults()
    plain = all(key in defaults and config.keywords[key] == defaults[key] for key in config.keywords.keys() - covered)
    return plain and not unmet((ONE_SLOT, NO_OWN_PARTS, NO_ADDED_ACTIONS, HOME_CELLS), config)


class Optimum(OneSlotSolver):
    """Dinkelbach's method over `Relaxation`'s table. `upper_bound` certifies the result.

    `exact` stays True while every slot so far has been solved to `TOLERANCE`, and played as solved. Otherwise the plans
    are the best that a multi-start search finds. It is False:

    - where the network is too large for the table, or a binding budget leaves a gap;
    - under imperfect SIC, where a link's rate can rise with interference, so that nothing bounds the table;
    - where the task is another problem than the one solved, as with imperfect knowledge or a ledger: see `is_covered`;
    - once an observation clips a gain, or the action format cannot carry a plan's watts.
    """

    needs = OPTIMUM_NEEDS

    def __init__(self, config: MultiCellConfig) -> None:
        super().__init__(config)
        self.exact = is_covered(config) and self.relaxation is not None
        if config.min_rate_penalty:
            self.caveat = "blind to the penalty"

    def prepare(self) -> None:
        config = self.config
        self.quick, self.thorough = Search.quick(config), Search.thorough(config)
        self.relaxation = Relaxation(config) if Relaxation.fits(config) else None
        self.trusts_table = not config.link[2]

    def decide(self, observations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if np.abs(self.config.layout.read("gains", observations)).max() >= LIMIT:
            self.exact = False
        return super().decide(observations)

    def plan(self, gains: np.ndarray, *demands: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.solve(gains)[:2]

    def encode(self, observations: np.ndarray, pairs: np.ndarray, power_w: Any) -> Any:
        action = super().encode(observations, pairs, power_w)
        if self.exact:
            played_w = self.config.controls.read(action, (len(pairs),)).power_w
            self.exact = played_w is not None and bool(np.allclose(played_w, power_w, rtol=1e-4, atol=0))
        return action

    def solve(self, gains: np.ndarray) -> Plans:
        """Pairs, watts and rewards for `gains[B, M, N, K]`."""
        gains = self.config.checked_gains(gains)
        plans = (self.thorough if self.relaxation is None else self.quick)(gains)
        for b in range(len(gains)):
            one = slice(b, b + 1)
            plan = plans.part(one)
            self._offer(gains[one], plan.pairs.copy(), plan.power_w.copy(), plan)
            if self.relaxation is not None and not (
                self._close_gap(self.relaxation, gains[one], plan) and self.trusts_table
            ):
                self.exact = False
                self._offer(gains[one], *self.thorough(gains[one])[:2], plan)
        return plans

    def _offer(self, gains: np.ndarray, pairs: np.ndarray, power_w: np.ndarray, plan: Plans) -> bool:
        """Polish a candidate, and let it replace `plan` if it is better. Returns whether it was, noticeably."""
        config, before = self.config, plan.rewards[0]
        budgets_w = config.budgets_w.astype(np.float32)[:, None]
        power_w *= budgets_w / np.maximum(power_w.sum(axis=2, keepdims=True), budgets_w)
        for rounds in (0, _POLISH_ROUNDS):
            rewards = slot.run(config, gains, pairs, power_w, rounds)
            plan.take_better(Plans(pairs, power_w, rewards))
        return plan.rewards[0] > before * (1 + 1e-5)

    def _nudge(self, gains: np.ndarray, plan: Plans) -> None:
        """Raise or lower one link's power at a time, while that gains. Best responses can stop short of a peak."""
        config, links = self.config, plan.power_w.size
        if links > _MOST_NUDGED_LINKS:
            return
        factors = (_NUDGES[:, None, None] ** np.eye(links, dtype=np.float32)).reshape(-1, *config.pairs.shape)
        for _ in range(_ITERATIONS):
            power_w = plan.power_w * factors
            power_w = power_w[(power_w.sum(axis=2) <= config.budgets_w).all(axis=1)]
            if not len(power_w):
                return
            rewards = slot.run(config, gains.repeat(len(power_w), 0), plan.pairs.repeat(len(power_w), 0), power_w, 0)
            if rewards.max() <= plan.rewards[0] * (1 + 1e-5):
                return
            self._offer(gains, plan.pairs.copy(), power_w[None, rewards.argmax()], plan)

    def _close_gap(self, relaxation: Relaxation, gains: np.ndarray, plan: Plans) -> bool:
        """Improve one slot's `plan` until the relaxation allows no better. Returns whether that was reached."""
        config = self.config
        heard = gains[0] * np.float32(1 / config.noise_w)
        for _ in range(_ITERATIONS):
            reward = plan.rewards[0]
            prices, constant = relaxation.prices(heard, plan.pairs[0], plan.power_w[0], reward)
            table, improved = None, False
            for _ in range(2):  # a table that closes the gap is searched once more, from other starts
                profits, power_w = table = relaxation.table(heard, prices, table, plan.power_w.max())
                choice, total = relaxation.choose(profits, plan.pairs[0])
                pairs = np.ascontiguousarray(relaxation.combinations[choice].T[None])
                chosen_w = np.ascontiguousarray(power_w[np.arange(config.subchannels), choice].T[None])
                improved |= self._offer(gains, pairs, chosen_w, plan)
                if relaxation.ceiling(reward, total + constant) > plan.rewards[0] * (1 + TOLERANCE):
                    break
            else:
                self._nudge(gains, plan)
                return True
            if not improved:
                break
        return False
