"""3GPP's urban macro and micro cells for outdoor users at 1.5 m: TR 38.901, tables 7.4.1-1 and 7.4.2-1."""

from typing import NamedTuple

import numpy as np

from noma_envs.channel.fading import LIGHT_M_S

_USER_M, _CLUTTER_M, _ALWAYS_SEEN_M = 1.5, 1.0, 18.0


class Outdoors(NamedTuple):
    """One model. A law is its dB at 1 m and 1 GHz, and the dB that a tenfold distance and a tenfold carrier add."""

    site_m: float
    sight_decay_m: float
    seen_law: tuple[float, float, float]
    blocked_law: tuple[float, float, float]
    seen_shadowing_db: float
    blocked_shadowing_db: float

    @property
    def height_m(self) -> float:
        """Of a site above the users."""
        return self.site_m - _USER_M

    def sight_probability(self, ground_m: np.ndarray) -> np.ndarray:
        """That nothing blocks the straight line to a user so far away along the ground."""
        close = np.minimum(_ALWAYS_SEEN_M / ground_m, 1)
        return close + np.exp(-ground_m / self.sight_decay_m) * (1 - close)

    def lines(self, carrier_hz: np.ndarray) -> np.ndarray:
        """`[B, 3, 2]`, as `attenuate` takes them: in sight before the breakpoint, in sight beyond it, and blocked.

        The first two cross at the breakpoint, so the higher is always the one that the standard prescribes.
        """
        breakpoint_m = 4 * (self.site_m - _CLUTTER_M) * (_USER_M - _CLUTTER_M) * carrier_hz / LIGHT_M_S
        lines = np.empty((len(carrier_hz), 3, 2))
        for row, (at_1m_db, slope, carrier_slope) in enumerate([self.seen_law, self.seen_law, self.blocked_law]):
            lines[:, row, 0], lines[:, row, 1] = at_1m_db + carrier_slope * np.log10(carrier_hz / 1e9), slope
        lines[:, 1, 0] -= (40 - lines[:, 1, 1]) * np.log10(np.hypot(breakpoint_m, self.height_m))
        lines[:, 1, 1] = 40
        return lines


OUTDOORS = {
    "uma": Outdoors(25.0, 63.0, (28.0, 22.0, 20.0), (13.54, 39.08, 20.0), 4.0, 6.0),
    "umi": Outdoors(10.0, 36.0, (32.4, 21.0, 20.0), (22.4, 35.3, 21.3), 4.0, 7.82),
}
