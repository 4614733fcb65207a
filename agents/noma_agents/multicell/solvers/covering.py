"""The best option on each subchannel, subject to coverage: a dynamic program over the set of users served."""

from functools import cache

import numpy as np

from noma_envs.jit import kernel

UNCONSTRAINED = np.zeros(1, np.int64)  # with all masks 0


@cache
def subchannels_needed(cell_users: tuple[int, ...], subchannels: int, places: int) -> np.ndarray:
    """For each set of served users, as a bit mask, how many more subchannels coverage takes.

    A cell must serve all its users, or as many as it has places.
    """
    masks = np.arange(1 << sum(cell_users))
    needed = np.zeros(len(masks), np.int64)
    for size in cell_users:
        served = np.bitwise_count(masks & ((1 << size) - 1)).astype(np.int64)
        needed = np.maximum(needed, (min(size, places * subchannels) - served + places - 1) // places)
        masks = masks >> size
    return needed


@kernel
def best_cover(values: np.ndarray, masks: np.ndarray, needed: np.ndarray, choice: np.ndarray) -> float:
    """Improve `choice[N]`, which must cover, to the best one under `values[N, options]`. Returns its value.

    Option i serves the users of `masks[i]`. The search counts regret, the loss against each subchannel's best option,
    and drops whatever has more than the given choice.
    """
    subchannels, options = values.shape
    tops = np.empty(subchannels, np.int64)
    limit, top_total, served = 0.0, 0.0, 0
    for n in range(subchannels):
        tops[n] = np.argmax(values[n])
        limit += np.float64(values[n, tops[n]]) - values[n, choice[n]]
        top_total += values[n, tops[n]]
        served |= masks[tops[n]]
    if needed[served] == 0:
        for n in range(subchannels):
            choice[n] = tops[n]
        return top_total

    place = np.full(len(needed), -1, np.int32)  # of each set in the layer being built
    room = min(len(needed), int(min(float(options) ** (subchannels - 1), 1e9)) + 1) + options
    sets, regrets = np.zeros((2, room), np.int64), np.zeros((2, room))
    came_from = np.empty((subchannels, room, 2), np.int32)
    count = 1
    for n in range(subchannels):
        old, new, found, left = n % 2, 1 - n % 2, 0, subchannels - 1 - n
        for option in range(options):
            loss = np.float64(values[n, tops[n]]) - values[n, option]
            if loss >= limit:
                continue
            for i in range(count):
                regret, served = regrets[old, i] + loss, sets[old, i] | masks[option]
                if regret >= limit or needed[served] > left:
                    continue
                served *= left > 0  # all finished sets are alike
                if place[served] < 0:
                    place[served], sets[new, found], regrets[new, found] = found, served, np.inf
                    found += 1
                j = place[served]
                if regret < regrets[new, j]:
                    regrets[new, j], came_from[n, j, 0], came_from[n, j, 1] = regret, i, option
        for j in range(found):
            place[sets[new, j]] = -1
        count = found
    if count == 0:
        return top_total - limit
    j = 0
    for n in range(subchannels - 1, -1, -1):
        j, choice[n] = came_from[n, j, 0], came_from[n, j, 1]
    return top_total - regrets[subchannels % 2, 0]
