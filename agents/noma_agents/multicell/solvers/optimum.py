"""The joint optimum of a slot, or the best known plan where that is out of reach."""

from typing import Any

import numpy as np

from noma_agents.multicell.agent import IN_WATTS, JointAgent
from noma_agents.multicell.solvers.alternating import Plans, Search
from noma_agents.multicell.solvers.relaxation import Relaxation
from noma_envs.interface.scaling import LIMIT
from noma_envs.multicell import MultiCellConfig, slot

TOLERANCE = 1e-3  # the relative gap in the relaxation at which a slot counts as solved

_ITERATIONS, _POLISH_ROUNDS = 6, 24


class Optimum(JointAgent):
    """Dinkelbach's method over `Relaxation`'s table. `upper_bound` certifies the result.

    `exact` stays True while every slot so far has been solved to `TOLERANCE`, and played as solved. Otherwise the plans
    are the best that a multi-start search finds. It is False:

    - where the network is too large for the table, or a binding budget leaves a gap;
    - under imperfect SIC, where a link's rate can rise with interference, so that nothing bounds the table;
    - with imperfect knowledge, a penalty or a ledger, where the task is another problem than the one solved;
    - once an observation clips a gain, or the action format cannot carry a plan's watts.
    """

    group = "model"

    def __init__(self, config: MultiCellConfig) -> None:
        super().__init__(config)
        self.quick, self.thorough = Search.quick(config), Search.thorough(config)
        self.relaxation = Relaxation(config) if Relaxation.fits(config) else None
        self.trusts_table = not (config.sic_residual and config.places > 1)
        another_problem = config.imperfect or config.min_rate_penalty or config.user_features
        self.exact = self.relaxation is not None and self.trusts_table and not another_problem

    @classmethod
    def interface(cls, config: Any) -> dict[str, Any]:
        return dict(IN_WATTS)

    def decide(self, observations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if np.abs(observations).max() >= LIMIT:
            self.exact = False
        return self.solve(self.config.gains_from_observations(observations))[:2]

    def encode(self, observations: np.ndarray, pairs: np.ndarray, power_w: Any) -> Any:
        action = super().encode(observations, pairs, power_w)
        if self.exact:
            played_w = self.config.controls.decode(action, (len(pairs),))[1]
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
        power_w *= config.max_power_w / np.maximum(power_w.sum(axis=2, keepdims=True), config.max_power_w)
        for rounds in (0, _POLISH_ROUNDS):
            rewards = slot.run(gains, pairs, config.pairs.users, config.constants, power_w, rounds)[2]
            plan.take_better(Plans(pairs, power_w, rewards))
        return plan.rewards[0] > before * (1 + 1e-5)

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
                return True
            if not improved:
                break
        return False
