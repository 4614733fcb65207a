"""Power as an action: a in (-1, 1] asks for 10^(2.5 (a - 1)) of the budget, and -1 for nothing."""

import numpy as np

from noma_envs.checks import first_out_of_range
from noma_envs.jit import formula, small_kernel

DECADES = 2.5  # of power, per unit of action
LEVELS = 10
LEVEL_ACTIONS = np.linspace(-1, 1, LEVELS, dtype=np.float32)
LEVEL_SHARES = np.where(LEVEL_ACTIONS > -1, 10 ** (DECADES * (LEVEL_ACTIONS - 1)), np.float32(0))  # of the budget

_LEAST_ON = np.nextafter(np.float32(-1), np.float32(0))


def to_actions(shares: np.ndarray) -> np.ndarray:
    """The actions nearest to shares of the budget. Under half the least that an action can ask for, that is -1."""
    actions = np.clip(1 + np.log10(np.maximum(shares, 1e-30)) / DECADES, _LEAST_ON, 1)
    return np.where(shares < 0.5 * 10 ** (-2 * DECADES), np.float32(-1), actions)


def to_levels(shares: np.ndarray) -> np.ndarray:
    return np.rint((to_actions(shares) + 1) * (LEVELS - 1) / 2).astype(np.int64)


@small_kernel
def actions_to_watts(values: np.ndarray, budgets_w: np.ndarray, pooled: bool) -> bool:
    """In place, on `values[B, M, any]`. Returns False if one is a NaN. See `grant` for the rest."""
    batch, cells, count = values.shape
    nepers = np.float32(DECADES * np.log(10.0))
    for b in range(batch):
        for m in range(cells):
            for i in range(count):
                value = values[b, m, i]
                if np.isnan(value):
                    return False
                values[b, m, i] = np.exp(nepers * min(value - np.float32(1), np.float32(0))) if value > -1 else 0
            grant(values, b, m, budgets_w[m], pooled)
    return True


@small_kernel
def take_levels(values: np.ndarray, limits: np.ndarray, budgets_w: np.ndarray, pooled: bool, watts: np.ndarray) -> bool:
    """Move the last decimal digits of `values[B, M, N]`, which are levels, into `watts[B, M, N x digits]`.

    Returns False, and does nothing, if a value is not under its cell's limit.
    """
    if first_out_of_range(values, limits) >= 0:
        return False
    batch, cells, subchannels = values.shape
    digits = watts.shape[2] // subchannels
    for b in range(batch):
        for m in range(cells):
            for n in range(subchannels):
                value = np.uint64(values[b, m, n])
                for digit in range(digits):
                    watts[b, m, np.uint64((n + 1) * digits - 1 - digit)] = LEVEL_SHARES[value % np.uint64(LEVELS)]
                    value //= np.uint64(LEVELS)
                values[b, m, n] = value
            grant(watts, b, m, budgets_w[m], pooled)
    return True


@formula
def grant(shares: np.ndarray, b: int, m: int, budget_w: float, pooled: bool) -> None:
    """Turn the shares that cell m asks for into watts. If they are `pooled`, they scale down to one budget in all."""
    asked = 0.0
    for i in range(shares.shape[2] if pooled else 0):
        asked += shares[b, m, i]
    for i in range(shares.shape[2]):
        shares[b, m, i] *= budget_w / max(asked, 1.0)
