"""What members hear from other cells."""

import numpy as np

from noma_envs._kernels.fastmath import ONE, ZERO
from noma_envs.jit import formula, kernel
from noma_envs.phy.lanes import SPARE


@formula
def heard_by_user(
    gains: np.ndarray, power_w: np.ndarray, per_noise: float, b: int, m: int, n: int, k: int
) -> np.float32:
    """Downlink: noise plus every cell's signal but cell m's, at user k on subchannel n, over the noise power."""
    total = ONE
    for c in range(gains.shape[1]):
        total += ZERO if c == m else gains[b, c, n, k] * per_noise * power_w[b, c, n]
    return total


@formula
def heard_by_site(
    gains: np.ndarray, members: np.ndarray, member_power_w: np.ndarray, per_noise: float, b: int, m: int, n: int
) -> np.float32:
    """Uplink: noise plus all other cells' members, at cell m's site on subchannel n, over the noise power."""
    total = ONE
    for c in range(members.shape[1]):
        if c != m:
            for u in range(members.shape[3]):
                total += gains[b, m, n, np.uint64(max(members[b, c, n, u], 0))] * per_noise * member_power_w[b, c, n, u]
    return total


@kernel
def load_psi(
    gains: np.ndarray,
    members: np.ndarray,
    power_w: np.ndarray,
    member_power_w: np.ndarray,
    rules: np.ndarray,
    start: int,
    count: int,
    lanes: np.ndarray,
    field: int,
) -> None:
    """Set a field of the lanes to each member's psi under `gains`. An empty place has 0 watts, and gets 0."""
    _, cells, subchannels, places = members.shape
    per_noise, uplink, psi = np.float32(1 / rules[0].noise_w), rules[0].uplink, np.uint64(field)
    for u in range(places):
        lane = np.uint64(0)
        for b in range(np.uint64(start), np.uint64(start + count)):
            for m in range(cells):
                for n in range(subchannels):
                    user = members[b, m, n, u]
                    k = np.uint64(max(user, 0))
                    lanes[psi, u, lane] = ZERO if user < 0 else gains[b, m, n, k] * per_noise
                    if not uplink:
                        lanes[SPARE, u, lane] = heard_by_user(gains, power_w, per_noise, b, m, n, k)
                    elif u:
                        lanes[SPARE, u, lane] = lanes[SPARE, 0, lane]
                    else:
                        lanes[SPARE, u, lane] = heard_by_site(gains, members, member_power_w, per_noise, b, m, n)
                    lane += np.uint64(1)
        for i in range(lanes.shape[2]):
            lanes[psi, u, i] *= ONE / max(lanes[SPARE, u, i], ONE)
