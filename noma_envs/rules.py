"""The constants that the kernels need, as one record with named fields."""

import numpy as np

MAX_PLACES = 8
PAPER, FIXED, WEIGHTED, LISTED, FRACTIONAL, MIN_RATE = 0.0, 1.0, 2.0, 3.0, 4.0, 5.0  # rules for the split

RULES = np.dtype(
    [
        ("noise_w", "f8"),
        ("subchannel_hz", "f8"),
        ("idle_w", "f8"),  # the reward is the rate over idle_w + bill_per_w x the transmit power
        ("bill_per_w", "f8"),
        ("efficient_w", "f8"),  # a sensible power for a cell whose budget does not bind
        ("min_rate_penalty", "f8"),
        ("min_rate_bps", "f4"),
        ("min_sinr", "f4"),  # that split="min_rate" aims at
        ("max_sinr", "f4"),
        ("link_power_w", "f4"),
        ("split", "f4"),
        ("shares", "f4", (MAX_PLACES,)),  # from the strongest down; FIXED reads the first
        ("residual", "f4"),  # the share of a cancelled signal that is left, which is 1 without SIC
        ("sic", "?"),
        ("uplink", "?"),
        ("max_min", "?"),
    ],
    align=True,
)

# Kernels take an array with no rows for "none".
NO_WEIGHTS = np.empty((0, 0), np.float32)
NO_LINK_VALUES = np.empty((0, 0, 0), np.float32)
NO_MEMBER_VALUES = np.empty((0, 0, 0, 0), np.float32)


def record(**fields: object) -> np.ndarray:
    """An array of one `RULES` record. Passing it to a kernel costs no more than passing a tuple."""
    rules = np.zeros(1, RULES)
    for name in RULES.names or ():
        rules[name] = fields[name]
    return rules
