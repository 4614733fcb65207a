"""What stays fixed for an episode: user positions, path loss and shadowing."""

import numpy as np

from noma_envs._kernels.streams import bit_buffer, complex_normal, fill, uniform
from noma_envs.jit import formula, kernel
from noma_envs.scenario.geometry import ring_offset
from noma_envs.threads import Rows

PEAK_SIGMAS = 5.8  # the largest standard normal that `complex_normal` can give


@formula
def path_loss_db(distance_m: float, exponent: float, loss_1m_db: float) -> float:
    return loss_1m_db + 10 * exponent * np.log10(distance_m)


@kernel
def drop_users(
    streams: Rows,
    mask: Rows,
    sites_m: Rows,
    home: np.ndarray,
    inner_m: float,
    outer_m: float,
    laws: Rows,
    positions_m: Rows,
    mean_gains: Rows,
) -> None:
    """Place user k around site `home[k]`, and fill `mean_gains[B, S, N, K]` with 10^(-(path loss + shadowing) / 10).

    That is Eq. 31 of Sun et al. without the fading. No site counts as nearer than the minimum distance.
    """
    batch, sites, bands, users = mean_gains.shape
    bits = bit_buffer(2 * users)
    for b in range(batch):
        if not mask[b]:
            continue
        exponent, loss_1m_db, shadowing_db = laws[b, 0], laws[b, 1], laws[b, 2]
        fill(streams, b, bits)
        for k in range(users):
            x, y = ring_offset(uniform(bits[2 * k]), uniform(bits[2 * k + 1]), inner_m, outer_m)
            positions_m[b, k, 0] = sites_m[b, home[k], 0] + x
            positions_m[b, k, 1] = sites_m[b, home[k], 1] + y
        for s in range(sites):
            fill(streams, b, bits)
            for k in range(users):
                x, y = positions_m[b, k, 0] - sites_m[b, s, 0], positions_m[b, k, 1] - sites_m[b, s, 1]
                loss_db = path_loss_db(max(np.sqrt(x * x + y * y), inner_m), exponent, loss_1m_db)
                loss_db += shadowing_db * np.sqrt(2.0) * complex_normal(bits[2 * k], bits[2 * k + 1])[0]
                gain = np.exp(-loss_db * (np.log(10.0) / 10))
                for n in range(bands):
                    mean_gains[b, s, n, k] = gain
