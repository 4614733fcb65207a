"""Successive interference cancellation (SIC): which signals of its own link each member is decoded beside.

In the downlink a member cancels the signals of the members with a lower psi. In the uplink the site decodes its members
from the loudest down. The order always follows the known gains.
"""

import numpy as np

from noma_envs._kernels.fastmath import ONE, ZERO, log1p
from noma_envs.jit import Whole, formula, small_kernel
from noma_envs.phy.lanes import KNOWN_PSI, RATE_BPS, SINR, SPARE, STRENGTH, UNDECODED, USER, WATTS
from noma_envs.phy.member import outranks, sinr

_SIGNAL, _RECEIVER = SPARE, SPARE + 1


@formula
def stronger(lanes: np.ndarray, u: Whole, v: Whole, i: int) -> bool:
    """Whether member u of link i outranks member v, after `decode`."""
    return outranks(lanes[STRENGTH, u, i], lanes[USER, u, i], lanes[STRENGTH, v, i], lanes[USER, v, i])


@small_kernel
def decode(lanes: np.ndarray, rules: np.ndarray, field: Whole) -> None:
    """Set STRENGTH, UNDECODED and SINR, from WATTS and the values of psi in a field.

    Downlink signals count in watts as sent, and uplink ones as the site hears them. In the downlink, every stronger
    member must decode a signal too, so the worst of these receivers limits it.
    """
    _, places, links = lanes.shape
    uplink, residual, max_sinr, psi = rules[0].uplink, rules[0].residual, rules[0].max_sinr, np.uint64(field)
    of_stronger, of_weaker = (residual, ONE) if uplink else (ONE, residual)
    shared = rules[0].sic and not uplink
    for u in range(places):
        for i in range(links):
            lanes[STRENGTH, u, i] = lanes[KNOWN_PSI, u, i] * (lanes[WATTS, u, i] if uplink else ONE)
            lanes[_SIGNAL, u, i] = lanes[WATTS, u, i] * (lanes[psi, u, i] if uplink else ONE)
        for i in range(links):
            lanes[UNDECODED, u, i], lanes[_RECEIVER, u, i] = ZERO, ONE if uplink else lanes[psi, u, i]
    for u in range(places):
        for v in range(places):
            for i in range(links if u != v else 0):
                above, other = stronger(lanes, v, u, i), lanes[psi, v, i]
                lanes[UNDECODED, u, i] += lanes[_SIGNAL, v, i] * (of_stronger if above else of_weaker)
                worst = lanes[_RECEIVER, u, i]
                lanes[_RECEIVER, u, i] = other if shared & above & (other < worst) else worst
        for i in range(links):
            lanes[SINR, u, i] = min(
                sinr(lanes[_SIGNAL, u, i], lanes[_RECEIVER, u, i], lanes[UNDECODED, u, i]), max_sinr
            )


@formula
def shannon_rates(lanes: np.ndarray, subchannel_hz: float) -> None:
    """Set RATE_BPS to the bandwidth times log2(1 + SINR) (Eq. 5 of Sun et al.)."""
    bps_per_nat = np.float32(subchannel_hz / np.log(2.0))
    for u in range(lanes.shape[1]):
        for i in range(lanes.shape[2]):
            lanes[RATE_BPS, u, i] = log1p(lanes[SINR, u, i]) * bps_per_nat
