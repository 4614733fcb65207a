"""Where sites and users stand, in metres."""

import numpy as np

from noma_envs._kernels.fastmath import unit_phasor
from noma_envs.jit import formula


def hexagonal_sites(count: int, distance_m: float) -> np.ndarray:
    """`[count, 2]` sites that spiral out on a hexagonal lattice: 3 form a triangle, and 7 and 19 fill rings."""
    corners = np.exp(1j * np.pi / 3 * np.arange(6))
    sites = [0j]
    ring = 0
    while len(sites) < count:
        ring += 1
        sites += [ring * corners[side] + step * corners[(side + 2) % 6] for side in range(6) for step in range(ring)]
    points = distance_m * np.array(sites[:count])
    return np.stack([points.real, points.imag], axis=1)


@formula
def ring_offset(u_area: float, u_angle: float, inner_m: float, outer_m: float) -> tuple[float, float]:
    """Map two uniforms to a point that is uniform over a ring's area."""
    radius_m = np.sqrt(inner_m**2 + u_area * (outer_m**2 - inner_m**2))
    cos, sin = unit_phasor(u_angle)
    return radius_m * cos, radius_m * sin
