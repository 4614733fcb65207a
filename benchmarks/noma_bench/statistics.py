"""Scores and their intervals. Each depends on its own entry and the reference alone.

`rewards[seeds, episodes]` are an entry's mean rewards, and `reference[episodes]` the reference's on the same episodes.
"""

from typing import NamedTuple

import numpy as np

RESAMPLES = 4000


class Estimate(NamedTuple):
    value: float
    low: float  # of the 95% percentile bootstrap interval
    high: float

    def __str__(self) -> str:
        return f"{self.value:+.2f} ({self.low:+.2f} to {self.high:+.2f})"


def score(rewards: np.ndarray, reference: np.ndarray) -> Estimate:
    """The mean reward as % of the reference's. The interval is over seeds if there are several, else over episodes."""
    rng = np.random.default_rng(0)
    if len(rewards) > 1:
        resampled = _percent(_draws(rng, len(rewards)) @ rewards.mean(axis=1), reference.mean())
    else:
        episodes = _draws(rng, len(reference))
        resampled = _percent(episodes @ rewards[0], episodes @ reference)
    return _estimate(_percent(rewards.mean(), reference.mean()), resampled)


def interquartile_mean(rewards: np.ndarray, reference: np.ndarray) -> float:
    """The mean of the middle half of the scores of all seeds' episodes."""
    scores = np.sort(_percent(rewards, reference), axis=None)
    cut = len(scores) // 4
    return float(scores[cut : len(scores) - cut].mean())


def difference(first: np.ndarray, second: np.ndarray, reference: np.ndarray) -> Estimate:
    """First less second, in points. Episodes are resampled together, and each entry's seeds apart."""
    rng = np.random.default_rng(0)
    episodes = _draws(rng, len(reference))
    one, two = (((_draws(rng, len(rewards)) @ rewards) * episodes).sum(axis=1) for rewards in (first, second))
    return _estimate(
        _percent(first.mean() - second.mean(), reference.mean()), _percent(one - two, episodes @ reference)
    )


def _draws(rng: np.random.Generator, count: int) -> np.ndarray:
    """`[RESAMPLES, count]` weights, each row a resample's."""
    return rng.multinomial(count, np.full(count, 1 / count), RESAMPLES) / count


def _percent(value: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return 100 * value / np.maximum(whole, 1e-300)


def _estimate(value: np.ndarray, resampled: np.ndarray) -> Estimate:
    return Estimate(float(value), *np.percentile(resampled, [2.5, 97.5]).tolist())
