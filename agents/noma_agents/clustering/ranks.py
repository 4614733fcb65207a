"""Users in order of mean gain, and clusterings written in that order."""

import numpy as np


def by_gain(gains: np.ndarray) -> np.ndarray:
    """`[B, K]`: the users from strongest to weakest, for `gains[B, J, K]`."""
    return np.argsort(-gains.mean(axis=1), axis=1, kind="stable")


def to_users(ranked_labels: np.ndarray, order: np.ndarray) -> np.ndarray:
    """From a cluster number for each rank to one for each user."""
    labels = np.empty(order.shape, np.int64)
    np.put_along_axis(labels, order, np.broadcast_to(ranked_labels, order.shape), axis=1)
    return labels


def canonical(labels: np.ndarray, order: np.ndarray) -> np.ndarray:
    """A cluster number for each rank, with clusters numbered from 0 in the order of their strongest members."""
    ranked = np.take_along_axis(labels, order, axis=1)
    leaders = (ranked[:, :, None] == ranked[:, None, :]).argmax(axis=2)
    numbers = np.cumsum(leaders == np.arange(order.shape[1]), axis=1) - 1
    return np.take_along_axis(numbers, leaders, axis=1)
