"""The best option on each subchannel, subject to coverage: a dynamic program over the set of users served."""

from functools import cache

import numpy as np

from noma_envs.jit import formula, kernel

UNCONSTRAINED = np.zeros(1, np.int64)  # with all masks 0

UNPRICED_SETS = 256  # with no more sets of users than this, finding prices takes longer than the search
_PRICE_STEPS = 40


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


def spare_places(cell_users: tuple[int, ...], subchannels: int, places: int) -> np.ndarray:
    """For each user, its cell's places less its users. Above 0 coverage serves it at least once, below 0 at most."""
    return np.repeat(places * subchannels - np.array(cell_users, np.int64), cell_users)


@kernel
def best_cover(
    values: np.ndarray, masks: np.ndarray, needed: np.ndarray, spare: np.ndarray, choice: np.ndarray
) -> float:
    """Improve `choice[N]`, which must cover, to the best one under `values[N, options]`. Returns its value.

    Option i serves the users of `masks[i]`. `needed` and `spare` are from `subchannels_needed` and `spare_places`.

    Each user has a price, which every option that serves it earns. A covering choice is then worth a ceiling less its
    regret, which is a sum of terms that are never negative: each subchannel's loss against its best priced option, and
    the prices of the users served twice or never. The search drops whatever has more regret than the given choice.
    """
    subchannels, options = values.shape
    tops = np.empty(subchannels, np.int64)  # each subchannel's best option
    given, top_total, served = 0.0, 0.0, 0
    for n in range(subchannels):
        tops[n] = np.argmax(values[n])
        given += values[n, choice[n]]
        top_total += values[n, tops[n]]
        served |= masks[tops[n]]
    if needed[served] == 0:
        for n in range(subchannels):
            choice[n] = tops[n]
        return top_total

    prices, earned, top_values = np.zeros(len(spare)), np.zeros(options), np.empty(subchannels)
    priced = len(needed) > UNPRICED_SETS
    if priced:
        _find_prices(values, masks, spare, given, prices)
        for option in range(options):
            earned[option] = _price_of(masks[option], prices)
    ceiling = _ceiling(values, earned, prices, tops, top_values)
    limit, everyone = ceiling - given, len(needed) - 1

    # Layer n holds the sets of users that subchannels 0 to n can serve, with their least regrets. Two rows take turns.
    room = min(len(needed), int(min(float(options) ** (subchannels - 1), 1e9)) + 1) + options
    sets, regrets = np.empty((2, room), np.int64), np.empty((2, room))
    parents, taken = np.empty((subchannels, room), np.int32), np.empty((subchannels, room), np.int32)
    place = np.full(len(needed), -1, np.int32)  # of each set in the layer being built
    sets[0, 0], regrets[0, 0], count = 0, 0.0, 1
    for n in range(subchannels):
        old, new, found, left = n % 2, 1 - n % 2, 0, subchannels - 1 - n
        for option in range(options):
            loss = top_values[n] - (values[n, option] + earned[option])
            if not loss < limit:  # written so that a NaN is dropped too
                continue
            for i in range(count):
                regret, served = regrets[old, i] + loss, sets[old, i] | masks[option]
                if regret >= limit or needed[served] > left:
                    continue
                if priced:
                    regret += _price_of(sets[old, i] & masks[option], prices)
                    regret -= _price_of(everyone ^ served, prices) if left == 0 else 0.0
                served *= left > 0  # all finished sets are alike
                j = place[served]
                if regret < (limit if j < 0 else regrets[new, j]):  # a set enters with its parent, or not at all
                    if j < 0:
                        j = place[served] = found
                        found += 1
                    sets[new, j], regrets[new, j], parents[n, j], taken[n, j] = served, regret, i, option
        for j in range(found):
            place[sets[new, j]] = -1
        count = found
    if count == 0:
        return given
    j = 0
    for n in range(subchannels - 1, -1, -1):
        j, choice[n] = parents[n, j], taken[n, j]
    return ceiling - regrets[subchannels % 2, 0]


@formula
def _price_of(mask: int, prices: np.ndarray) -> float:
    total, user = 0.0, 0
    while mask:
        total += (mask & 1) * prices[user]
        mask, user = mask >> 1, user + 1
    return total


@formula
def _ceiling(
    values: np.ndarray, earned: np.ndarray, prices: np.ndarray, tops: np.ndarray, top_values: np.ndarray
) -> float:
    """A value that no covering choice exceeds. Also writes each subchannel's best priced option, and its value."""
    total = 0.0
    for n in range(len(values)):
        top, top_value = 0, -np.inf
        for option in range(len(earned)):
            if values[n, option] + earned[option] > top_value:
                top, top_value = option, values[n, option] + earned[option]
        tops[n], top_values[n] = top, top_value
        total += top_value
    for price in prices:
        total -= price
    return total


@formula
def _find_prices(values: np.ndarray, masks: np.ndarray, spare: np.ndarray, given: float, best: np.ndarray) -> None:
    """Lower the ceiling towards `given` by subgradient steps (Polyak's rule), and write the prices to `best`.

    A user's price rises while no best option serves it, and falls while several do. It keeps the sign of `spare`.
    """
    (subchannels, options), users = values.shape, len(spare)
    serves = np.empty((users, options))
    for user in range(users):
        for option in range(options):
            serves[user, option] = masks[option] >> user & 1
    prices, earned, wanted = np.zeros(users), np.zeros(options), np.empty(users)
    tops, top_values = np.empty(subchannels, np.int64), np.empty(subchannels)
    lowest, pace = np.inf, 1.5
    for _ in range(_PRICE_STEPS):
        ceiling = _ceiling(values, earned, prices, tops, top_values)
        if ceiling < lowest:
            lowest = ceiling
            for user in range(users):
                best[user] = prices[user]
        else:
            pace *= 0.9
        length = 0.0
        for user in range(users):
            wanted[user] = 1.0
            for n in range(subchannels):
                wanted[user] -= serves[user, tops[n]]
            if prices[user] == 0 and wanted[user] * spare[user] < 0:
                wanted[user] = 0.0
            length += wanted[user] ** 2
        if length == 0 or not ceiling > given:
            break
        for option in range(options):
            earned[option] = 0.0
        for user in range(users):
            price = prices[user] + pace * (ceiling - given) / length * wanted[user]
            prices[user] = price = price if price * spare[user] >= 0 else 0.0
            for option in range(options):
                earned[option] += price * serves[user, option]
