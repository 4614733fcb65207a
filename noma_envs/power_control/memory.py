"""What the links remember of the last slot, in the scales of the observation."""

import numpy as np

from noma_envs.interface.layout import Axes
from noma_envs.interface.scaling import LIMIT, scale_gain, scale_ratio
from noma_envs.jit import kernel, lean_kernel
from noma_envs.part import Part, Slot, State
from noma_envs.threads import Rows

BITS_A_UNIT = 5.0  # of an observed rate, in bit/s/Hz
BY_LINK = ("last_powers", "last_rates", "last_interference", "last_cells")
POWER, RATE, INTERFERENCE, CELL = range(len(BY_LINK))


def entries(cells: int, links: int) -> dict[str, Axes]:
    """The central observation's, in the order of `state.last`. "last_cells" is a link's cell number over M."""
    return {"last_gains": {"cell": cells, "user": links}} | {name: {"user": links} for name in BY_LINK}


class Memory(Part):
    """`state.last` is `[B, M + 4, K]`: the known gains, and then a row for each of `BY_LINK`."""

    discount = 0.5  # Nasir and Guo's. A power changes no later reward by itself, but it changes what others see next.
    guarded = False

    def reset(self, state: State, slot: Slot) -> None:
        cells = slot.config.cells
        state.last = np.zeros((slot.batch, cells + len(BY_LINK), slot.config.total_users), np.float32)
        state.last[:, : cells + POWER + 1] = -LIMIT

    def after(self, state: State, slot: Slot) -> None:
        if slot.imagined:
            return
        config, outcome, state.last = slot.config, slot.outcome, np.empty_like(state.last)
        units = config.noise_w, config.keywords["link_power_w"], config.band_hz * BITS_A_UNIT
        _remember(slot.known, slot.serving, slot.plan, outcome.rates_bps, outcome.interference_w, units, state.last)


@kernel
def _remember(
    known: Rows,
    serving: Rows,
    power_w: Rows,
    rates_bps: Rows,
    interference_w: Rows,
    units: tuple[float, float, float],
    last: Rows,
) -> None:
    batch, cells, _, links = known.shape
    per_noise, per_most, per_rate = np.float32(1 / units[0]), np.float32(1 / units[1]), np.float32(1 / units[2])
    flat = known.reshape(batch, -1)
    for b in range(batch):
        row = last[b].reshape(-1)
        for i in range(cells * links):
            row[i] = scale_gain(flat[b, i] * per_noise)
        for k in range(links):
            last[b, cells + POWER, k] = scale_ratio(power_w[b, k] * per_most)
            last[b, cells + RATE, k] = min(rates_bps[b, k] * per_rate, LIMIT)
            last[b, cells + INTERFERENCE, k] = scale_ratio(interference_w[b, k] * per_noise)
            last[b, cells + CELL, k] = serving[b, k] / cells


@lean_kernel
def write(serving: Rows, last: Rows, observations: Rows) -> None:
    """After each observation's gains: the serving cells, one-hot `[M, K]`, and then `last`."""
    batch, links = serving.shape
    size, flat = (last.shape[1] - len(BY_LINK)) * links, last.reshape(batch, -1)
    for b in range(batch):
        row = observations[b, size:]
        for i in range(size):
            row[i] = 0
        for k in range(links):
            row[serving[b, k] * links + k] = 1
        row = row[size:]
        for i in range(flat.shape[1]):
            row[i] = flat[b, i]
