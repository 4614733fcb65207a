"""One member of a link. These lines compile into the kernels, and run on NumPy arrays and torch tensors.

`psi` is a member's SINR per watt, were it alone on its link: its gain over the noise plus other cells' interference
(Eq. 3 of Sun et al., Sensors 25(9):2733, 2025).
"""

from typing import Any

import numpy as np

from noma_envs._kernels.fastmath import ONE
from noma_envs.jit import formula

FRACTIONAL_EXPONENT: Any = np.float32(-0.4)  # of psi, under split="fractional"


@formula
def outranks(strength: Any, user: Any, other_strength: Any, other_user: Any) -> Any:
    """Whether a member is stronger than another. On a tie, the lower user number is."""
    return (strength > other_strength) | ((strength == other_strength) & (user < other_user))


@formula
def sinr(own_w: Any, psi: Any, undecoded_w: Any) -> Any:
    """Of a signal that is heard beside `undecoded_w` watts of its own link's other signals (Eq. 4)."""
    return own_w * psi / (undecoded_w * psi + ONE)


@formula
def watts_for_minimum(left_w: Any, floor_w: Any, min_sinr: Any) -> Any:
    """`left_w` less `left_after_minimum`. As a difference it would lose a small minimum to rounding."""
    return (left_w + floor_w) * (min_sinr / (min_sinr + ONE))


@formula
def left_after_minimum(left_w: Any, floor_w: Any, min_sinr: Any) -> Any:
    """Of `left_w` watts, what the stronger members may have if this one is to get just `min_sinr`.

    It is negative if the link cannot carry the member. `floor_w` is 1 / psi plus what SIC leaves of weaker members.
    """
    return (left_w - min_sinr * floor_w) / (min_sinr + ONE)
