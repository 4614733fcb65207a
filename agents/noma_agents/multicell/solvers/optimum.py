"""The joint optimum of a slot, or the best known plan where that is out of reach."""

import numpy as np

from noma_agents.multicell.agent import JointAgent
from noma_agents.multicell.solvers.alternating import Search
from noma_agents.multicell.solvers.relaxation import Relaxation
from noma_envs.multicell import MultiCellConfig, slot

TOLERANCE = 1e-3  # the relative gap in the relaxation at which a slot counts as solved

_ITERATIONS, _POLISH_ROUNDS = 6, 24


class Optimum(JointAgent):
    """Dinkelbach's method over `Relaxation`'s table. `upper_bound` certifies the result.

    `exact` stays True while every slot so far has been solved. It turns False where the network is too large for the
    table or a binding budget leaves a gap, and the plans are then the best that a multi-start search finds.
    With imperfect knowledge, a penalty or a ledger, it solves another problem than the task, and is never exact.
    """

    group = "model"

    def __init__(self, config: MultiCellConfig) -> None:
        super().__init__(config)
        self.quick, self.thorough = Search.quick(config), Search.thorough(config)
        self.relaxation = Relaxation(config) if Relaxation.fits(config) else None
        self.exact = self.relaxation is not None and not (
            config.imperfect or config.min_rate_penalty or config.user_features
        )

    def decide(self, observations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.solve(self.config.gains_from_observations(observations))[:2]

    def solve(self, gains: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Pairs, watts and rewards for `gains[B, M, N, K]`."""
        gains = self.config.checked_gains(gains)
        pairs, power_w, rewards = plans = (self.thorough if self.relaxation is None else self.quick)(gains)
        for b in range(len(gains)):
            one = slice(b, b + 1)
            plan = pairs[one], power_w[one], rewards[one]
            self._offer(gains[one], pairs[one].copy(), power_w[one].copy(), plan)
            if self.relaxation is not None and not self._close_gap(self.relaxation, gains[one], plan):
                self.exact = False
                self._offer(gains[one], *self.thorough(gains[one])[:2], plan)
        return plans

    def _offer(self, gains: np.ndarray, pairs: np.ndarray, power_w: np.ndarray, plan: tuple) -> bool:
        """Polish a candidate, and let it replace `plan` if it is better. Returns whether it was, noticeably."""
        config, before = self.config, plan[2][0]
        power_w *= config.max_power_w / np.maximum(power_w.sum(axis=2, keepdims=True), config.max_power_w)
        for rounds in (0, _POLISH_ROUNDS):
            rewards = slot.run(gains, pairs, config.pairs.users, config.constants, power_w, rounds)[2]
            if rewards[0] > plan[2][0]:
                plan[0][:], plan[1][:], plan[2][:] = pairs, power_w, rewards
        return plan[2][0] > before * (1 + 1e-5)

    def _close_gap(self, relaxation: Relaxation, gains: np.ndarray, plan: tuple) -> bool:
        config = self.config
        heard = gains[0] * np.float32(1 / config.noise_w)
        for _ in range(_ITERATIONS):
            reward = plan[2][0]
            prices, constant = relaxation.prices(heard, plan[0][0], plan[1][0], reward)
            profits, power_w = relaxation.table(heard, prices)
            choice, total = relaxation.choose(profits, plan[0][0])
            pairs = np.ascontiguousarray(relaxation.combinations[choice].T[None])
            chosen_w = np.ascontiguousarray(power_w[np.arange(config.subchannels), choice].T[None])
            improved = self._offer(gains, pairs, chosen_w, plan)
            if relaxation.ceiling(reward, total + constant) <= plan[2][0] * (1 + TOLERANCE):
                return True
            if not improved:
                break
        return False
