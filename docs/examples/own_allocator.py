"""An allocator of your own: each link's power follows its better user's gain."""

import numpy as np

from noma_bench import evaluate, leaderboard
from noma_envs.multicell import pair_users


def water_filling(gains, pairs, config, weights=None):
    """gains[B, M, N, K] and repaired pairs[B, M, N] to watts[B, M, N], within each cell's budget."""
    direct = np.take_along_axis(gains, pair_users(pairs, config), axis=3).max(axis=3)
    return np.maximum(config.typical_w - config.noise_w / direct, 0)


result = evaluate("greedy", name="greedy, water-filling", power=water_filling)
leaderboard(None, result).table(wide=False).show()
