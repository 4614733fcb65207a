"""Two users on one subchannel: Eqs. 3, 4 and 28 of Sun et al., Sensors 25(9):2733, 2025.

These functions hold arithmetic only, so the same lines compile into the kernels and run on torch tensors. `psi` is a
user's SINR per watt (Eq. 3). Each back end takes its own logarithm of the SINRs.
"""

from typing import Any

from noma_envs.jit import formula
from noma_envs.radio.fastmath import ONE, TINY


@formula
def by_strength(psi_a: Any, psi_b: Any, a: Any, b: Any) -> tuple[Any, Any]:
    """Order two users' values (strong, weak), with user a strong on a tie. Applied again, it restores (a, b)."""
    first, second = psi_a >= psi_b, psi_a < psi_b
    return first * a + second * b, first * b + second * a


@formula
def strong_share(psi_strong: Any, psi_weak: Any) -> Any:
    """The strong user's share of the link's power (Eq. 28)."""
    return psi_weak / (psi_strong + psi_weak + TINY)


@formula
def pair_sinrs(psi_a: Any, psi_b: Any, power_w: Any) -> tuple[Any, Any]:
    """Both users' SINRs after the strong one has cancelled the weak one's signal (Eq. 4)."""
    strong, weak = by_strength(psi_a, psi_b, psi_a, psi_b)
    strong_w = power_w * strong_share(strong, weak)
    return by_strength(psi_a, psi_b, strong_w * strong, (power_w - strong_w) * weak / (strong_w * weak + ONE))


@formula
def pair_slopes(psi_a: Any, psi_b: Any, power_w: Any, weight_a: Any, weight_b: Any) -> tuple[Any, Any, Any]:
    """Derivatives of a link's weighted rate R, in nats.

    With s the strong share, h = s psi_strong and q = s psi_weak, the strong user's rate is ln(1 + p h) and the weak
    one's is ln(1 + p psi_weak) - ln(1 + p q). R is concave in p.

    Returns:
        (psi_a / p) dR/dpsi_a and (psi_b / p) dR/dpsi_b, whose sum is dR/dp; and -(d2R/dp2) / (dR/dp)^2.
    """
    strong, weak = by_strength(psi_a, psi_b, psi_a, psi_b)
    weight_strong, weight_weak = by_strength(psi_a, psi_b, weight_a, weight_b)
    share = strong_share(strong, weak)
    rest = ONE - share
    own = share * strong / (power_w * share * strong + ONE)
    whole = weak / (power_w * weak + ONE)
    leak = share * weak / (power_w * share * weak + ONE)
    via_strong = weight_strong * own * share + weight_weak * leak * rest
    via_weak = weight_strong * own * rest + weight_weak * (whole - leak * (rest + ONE))
    per_slope = ONE / (via_strong + via_weak + TINY)
    own, whole, leak = own * per_slope, whole * per_slope, leak * per_slope
    via_a, via_b = by_strength(psi_a, psi_b, via_strong, via_weak)
    return via_a, via_b, weight_strong * own * own + weight_weak * (whole - leak) * (whole + leak)
