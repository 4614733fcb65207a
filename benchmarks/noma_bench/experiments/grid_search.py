"""An exhaustive search of small networks, as a yardstick for `optimum`. It shares no code with it or with the model.

It takes energy efficiency with a minimum rate, perfect SIC, and cells with as many users as places in all. Each user is
then on one subchannel, so at a given price of power every subchannel's choice of members can be solved by itself.
"""

import itertools
from typing import NamedTuple

import numpy as np

from noma_envs.multicell import MultiCellConfig

_LEAST_W = 1e-4  # of the grid, which also has 0 and next to nothing
_LIFTS, _LIFT_MARGIN = 25, 1e-3
_FINALISTS = 4  # choices of members, whose grids are refined


class Points(NamedTuple):
    """Powers for one subchannel's members, and what they give. The points run along the last axis."""

    levels_w: np.ndarray  # [M, U, points], as on the grid
    watts: np.ndarray  # the same, with members that send lifted to their minimum rates
    totals: np.ndarray  # [3, points]: Mbit/s, watts and outages

    def profits(self, prices: np.ndarray) -> np.ndarray:
        return prices @ self.totals

    def at(self, index: int) -> "Points":
        return Points(*(one[..., [index]] for one in self))


def grid_search(gains: np.ndarray, config: MultiCellConfig, levels: int, zooms: int) -> tuple[np.ndarray, np.ndarray]:
    """The best members and watts, each `[M, N, U]`, for one slot's `gains[M, N, K]`.

    Every choice of members is tried with every combination of `levels` powers for each. No plain grid is fine enough to
    meet several minimum rates at once, so a member that sends too little is lifted to its minimum. The best few
    choices then move over `zooms` ever finer grids around their best points.
    """
    cells, subchannels, places = config.cells, config.subchannels, config.places
    seatings = {
        tuple(tuple(sorted(order[n * places : (n + 1) * places])) for n in range(subchannels))
        for order in itertools.permutations(range(subchannels * places))
    }
    first_users = subchannels * places * np.arange(cells)[:, None, None]
    choices = np.array(list(itertools.product(sorted(seatings), repeat=cells))) + first_users  # [choices, M, N, U]
    heard, powers_w = gains.astype(np.float64) / config.noise_w, np.geomspace(_LEAST_W, _most_w(config), levels - 2)
    grid_w, around = (
        np.stack(np.meshgrid(*[values] * (cells * places))).reshape(cells, places, -1)
        for values in ([0, 1e-12, *powers_w], [1, powers_w[0] / powers_w[1], powers_w[1] / powers_w[0]])
    )
    tables = [[_points(heard[:, n], one[:, n], grid_w, config) for n in range(subchannels)] for one in choices]

    def judged(plan: list[Points]) -> tuple[float, np.ndarray]:
        """The reward, and its slopes in the three totals."""
        rate_mbps, spent_w, outages = np.sum([one.totals[:, 0] for one in plan], axis=0)
        bill_w, penalty = config.consumed_w(spent_w), config.min_rate_penalty
        slopes = np.array([1 / bill_w, -rate_mbps / bill_w**2 / config.amplifier_efficiency, -penalty])
        return rate_mbps / bill_w - penalty * outages, slopes

    def best(plan: list[Points], options: list[Points]) -> list[Points]:
        """Dinkelbach's method."""
        for _ in range(3):
            prices = judged(plan)[1]
            tried = [one.at(int(one.profits(prices).argmax())) for one in options]
            plan = max(plan, tried, key=lambda one: judged(one)[0])
        return plan

    plans = [best([one.at(-1) for one in options], options) for options in tables]
    for index in np.argsort([judged(plan)[0] for plan in plans])[-_FINALISTS:]:
        for zoom in range(1, zooms + 1):
            nearby = [
                _points(heard[:, n], choices[index, :, n], one.levels_w * around**0.7**zoom, config)
                for n, one in enumerate(plans[index])
            ]
            plans[index] = best(plans[index], nearby)
    index = np.argmax([judged(plan)[0] for plan in plans])
    return choices[index], np.stack([one.watts[..., 0] for one in plans[index]], axis=1)


def _most_w(config: MultiCellConfig) -> float:
    return config.most_power_w / (1 if config.phy.uplink else config.subchannels * config.places)


def _points(heard: np.ndarray, members: np.ndarray, levels_w: np.ndarray, config: MultiCellConfig) -> Points:
    """From one subchannel's `heard[M, K]` and `members[M, U]`."""
    least_sinr, watts = 2 ** (config.min_rate_bps / config.band_hz) - 1, np.minimum(levels_w, _most_w(config))
    ranks = np.take_along_axis(heard, members, axis=1).argsort(axis=1).argsort(axis=1)  # so that no two signals tie
    aims = least_sinr * (1 + _LIFT_MARGIN * (1 + ranks[..., None]))
    for _ in range(_LIFTS):
        lifts = np.maximum(aims / (_sinrs(heard, members, watts, config.phy.uplink) + 1e-100), 1)
        watts = np.minimum(watts * lifts, _most_w(config))
    sinrs = _sinrs(heard, members, watts, config.phy.uplink)
    outages = sinrs < least_sinr * (1 + 1e-4)  # the environment rounds to float32
    totals = np.stack([config.band_hz / 1e6 * np.log2(1 + sinrs), watts, outages]).sum(axis=(1, 2))
    return Points(levels_w, watts, totals)


def _sinrs(heard: np.ndarray, members: np.ndarray, watts: np.ndarray, uplink: bool) -> np.ndarray:
    gains, own = heard[:, members], np.take_along_axis(heard, members, axis=1)[..., None]  # [site, M, U] and [M, U, 1]
    foreign = gains * (1 - np.eye(len(heard)))[..., None]
    if uplink:
        signals = own * watts / (1 + np.tensordot(foreign, watts))[:, None]
        return signals / (1 + (signals[:, None] * (signals[:, None] < signals[:, :, None])).sum(axis=2))
    psi = own / (1 + np.tensordot(foreign, watts.sum(axis=1), (0, 0)))
    return psi * watts / (1 + psi * (watts[:, None] * (psi[:, None] > psi[:, :, None])).sum(axis=2))
