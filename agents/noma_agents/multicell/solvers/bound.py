"""An upper bound on a slot's reward, by branch and bound over the powers."""

from typing import Any

import numpy as np

from noma_agents.multicell.listing import OPTIMUM_NEEDS
from noma_agents.multicell.solvers.optimum import Optimum
from noma_agents.multicell.solvers.relaxation import Relaxation
from noma_agents.needs import HOME_CELLS, require
from noma_envs import checks
from noma_envs.jit import kernel
from noma_envs.multicell import MultiCellConfig
from noma_envs.phy.pair import Link, pair_sinrs, pair_slopes

_LOOSENESS = (27, 9, 3, 1)  # multiples of the final slack, as an entry is bounded again and again
_MAX_BOXES, _MAX_DEPTH = 2_000_000, 200
_ROUNDING = 1e-5  # the environment computes in float32


def upper_bound(gains: Any, config: MultiCellConfig, tolerance: float = 0.005) -> np.ndarray:
    """For each slot of `gains[B, M, N, K]`, a reward that no covering pairs and feasible powers exceed.

    `Relaxation` gives a valid bound at any prices, so a poor optimum could only loosen it. It is about `tolerance`
    above the true optimum, plus the duality gap of a budget that binds.
    """
    checks.number("tolerance", tolerance, 1e-6, 1)
    require("upper_bound", (*OPTIMUM_NEEDS, HOME_CELLS), config)
    if config.link[2]:
        raise ValueError("the bound needs perfect SIC: with a residual, more interference can raise a link's rate")
    relaxation = Relaxation(config)
    gains = config.checked_gains(gains)
    subchannels = np.arange(config.subchannels)
    bounds, idle_w = np.empty(len(gains)), config.rules["idle_w"].item()
    for b, (pairs, power_w, reward) in enumerate(zip(*Optimum(config).solve(gains), strict=True)):
        heard = gains[b].astype(np.float64) / config.noise_w
        prices, constant = relaxation.prices(heard, pairs, power_w, reward)
        slack = max(tolerance * reward * relaxation.nats_per_reward * idle_w / config.subchannels, 1e-12)
        entries = heard[:, :, relaxation.users].transpose(1, 2, 3, 0, 4).copy()  # [N, C, cell, site, 2]
        found = relaxation.table(heard, prices)[0]
        flat = entries.reshape(-1, *entries.shape[2:])
        profits = _bound_all(flat, found.ravel(), prices, config.budgets_w, config.link, _LOOSENESS[0] * slack).reshape(
            found.shape
        )
        passes = np.ones(profits.shape, np.int64)
        while True:  # tighten only the entries that the best choice rests on
            choice, total = relaxation.choose(profits, pairs)
            fewest = passes[subchannels, choice].min()
            if fewest == len(_LOOSENESS):
                break
            loose = passes[subchannels, choice] == fewest
            at = subchannels[loose], choice[loose]
            tighter = _bound_all(
                entries[at], found[at], prices, config.budgets_w, config.link, _LOOSENESS[fewest] * slack
            )
            profits[at] = np.minimum(profits[at], tighter)
            passes[at] += 1
        bounds[b] = relaxation.ceiling(reward, total + constant) * (1 + _ROUNDING)
    return bounds


@kernel
def _bound_all(
    entries: np.ndarray, found: np.ndarray, prices: np.ndarray, budgets_w: np.ndarray, link: Link, slack: float
) -> np.ndarray:
    """For each `heard[cell, site, 2]` in `entries`, a bound within `slack` of the most rate less priced power.

    A link's rate falls with the others' powers and is concave in its own. Over a box of powers it therefore lies
    under its tangent in its own power, taken with the others at their lowest. The search is depth-first. When it runs
    out of boxes or depth it keeps the looser bound. `found` holds profits already reached, which only speed it up.
    """
    cells = len(prices)
    bounds = np.empty(len(entries))
    boxes = np.empty((_MAX_DEPTH + 1, 2, cells))
    middle, floor_w, doubt = np.empty(cells), np.empty(cells), np.empty(cells)
    for e in range(len(entries)):
        heard = entries[e]
        for c in range(cells):
            boxes[0, 0, c], boxes[0, 1, c] = 0.0, budgets_w[c]
            floor_w[c] = 1 / (heard[:, c].max() + 1 / budgets_w[c])  # below this, the site is lost in the noise
        top, visited, reached, bounds[e] = 0, 0, float(found[e]) + 0.0, 0.0
        while top >= 0:
            visited += 1
            for c in range(cells):
                low, high = boxes[top, 0, c], boxes[top, 1, c]
                middle[c] = min(max(np.sqrt((low + floor_w[c]) * (high + floor_w[c])) - floor_w[c], low), high)
                doubt[c] = 0.0
            value = ceiling = 0.0
            for m in range(cells):
                least_a = least_b = at_a = at_b = 1.0
                for c in range(cells):
                    if c != m:
                        least_a += heard[m, c, 0] * boxes[top, 0, c]
                        least_b += heard[m, c, 1] * boxes[top, 0, c]
                        at_a += heard[m, c, 0] * middle[c]
                        at_b += heard[m, c, 1] * middle[c]
                sinr_a, sinr_b = pair_sinrs(heard[m, m, 0] / at_a, heard[m, m, 1] / at_b, middle[m], 1.0, 1.0, link)
                value += np.log1p(sinr_a + sinr_b + sinr_a * sinr_b) - prices[m] * middle[m]
                psi_a, psi_b = heard[m, m, 0] / least_a, heard[m, m, 1] / least_b
                sinr_a, sinr_b = pair_sinrs(psi_a, psi_b, middle[m], 1.0, 1.0, link)
                via_a, via_b, _ = pair_slopes(psi_a, psi_b, middle[m], 1.0, 1.0, link)
                slope = via_a + via_b - prices[m]
                rise = slope * (boxes[top, 1 if slope > 0 else 0, m] - middle[m])
                ceiling += np.log1p(sinr_a + sinr_b + sinr_a * sinr_b) - prices[m] * middle[m] + rise
                doubt[m] += rise
                for c in range(cells):
                    if c != m:
                        share = via_a * heard[m, c, 0] / at_a + via_b * heard[m, c, 1] / at_b
                        doubt[c] += share * middle[m] * (middle[c] - boxes[top, 0, c])
            reached = max(reached, value)
            if ceiling <= reached + slack or top == _MAX_DEPTH or visited > _MAX_BOXES:
                bounds[e] = max(bounds[e], ceiling)
                top -= 1
                continue
            split = np.argmax(doubt)
            for c in range(cells):
                boxes[top + 1, 0, c], boxes[top + 1, 1, c] = boxes[top, 0, c], boxes[top, 1, c]
            boxes[top, 1, split] = boxes[top + 1, 0, split] = middle[split]
            top += 1
    return bounds
