"""What a scheduler that knew every queue and gain would deliver. No grant-free device could follow it."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from noma_agents.agent import Agent
from noma_agents.grant_free.listing import NEEDS
from noma_envs.config import TaskConfig


class Genie(Agent):
    """In each slot, a matching of devices to resources that sends the most packets, and prefers the oldest.

    It looks no further ahead, so it is no bound.
    """

    group, helped_by, needs = "model", "a solver", NEEDS

    def __init__(self, config: TaskConfig) -> None:
        super().__init__(config)
        _, least_sinr, residual, *_ = config.constants
        levels = stackable(config.level_snrs, least_sinr, residual)
        self.resources = (np.arange(config.subchannels)[:, None] * config.levels + levels).ravel()

    def act(self, observations: np.ndarray) -> np.ndarray:
        config = self.config
        subchannels, levels = np.divmod(self.resources, config.levels)
        gains = config.gains_from_observations(observations).transpose(0, 2, 1)[..., subchannels]
        reachable = gains * (config.user_power_w / config.noise_w) >= config.level_snrs[levels]
        waiting = config.layout.read("queues", observations)[..., 1:] > 0
        urgency = (waiting * np.arange(1, config.deadline_slots + 1)).max(axis=2) + waiting.mean(axis=2)
        worth = (reachable & (urgency > 0)[..., None]) * (1 + urgency[..., None] - 1e-6 * levels)  # ties save power
        actions = np.zeros(urgency.shape, np.int64)
        for row, weights in zip(actions, worth):
            devices, places = linear_sum_assignment(weights, maximize=True)
            row[devices] = (1 + self.resources[places]) * (weights[devices, places] > 0)
        return actions


def stackable(level_snrs: np.ndarray, least_sinr: float, residual: float) -> np.ndarray:
    """Levels that are all decoded with one packet at each, gathered from the lowest up. By default that is all."""
    chosen: list[int] = []
    for level in range(len(level_snrs)):
        snrs = level_snrs[[*chosen, level]]
        weaker, louder = snrs.cumsum() - snrs, snrs.sum() - snrs.cumsum()
        if (snrs >= least_sinr * (1 + weaker + residual * louder)).all():
            chosen.append(level)
    return np.array(chosen, np.int64)
