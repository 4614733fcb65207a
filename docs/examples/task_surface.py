"""A reflecting surface: the agent turns each element's phase, so that the reflections add up at the users.

noma train ppo --task task_surface:Surface-v0 --out runs/surface
noma evaluate runs/surface uniform --task task_surface:Surface-v0
"""

from dataclasses import dataclass

import numpy as np

import noma_envs
from noma_envs import Part, Per


@dataclass(frozen=True)
class Surface(Part):
    """User k's channel is h_k = d_k + sum_e c_ke exp(j theta_e), for a direct path d and a path c via each element e.

    The users stand close together as seen from the surface, so they share each element's phase shift, up to `spread`.
    """

    elements: int = 8
    reflected_db: float = -6.0  # each element's path, over the direct path's mean gain
    spread: float = 0.3  # in radians

    discount = 0.0  # the phases of one slot do not change the next

    def actions(self, config):
        return {"phases": Per("network", self.elements)}

    def observations(self, config):
        return {"shifts": Per("network", 2, self.elements)}

    def reset(self, state, slot):
        state.shifts = 2 * np.pi * slot.rng.uniform(self.elements)  # [B, E]
        own = self.spread * slot.rng.normal(slot.config.total_users, self.elements)
        state.paths = 10 ** (self.reflected_db / 20) * np.exp(1j * (state.shifts[:, None] + own))  # [B, K, E]

    def observe(self, state, slot):
        return {"shifts": np.stack([np.cos(state.shifts), np.sin(state.shifts)], axis=1)}

    def before(self, state, slot):
        theta = np.pi * slot.action["phases"]  # [B, E]
        reflected = (state.paths * np.exp(1j * theta[:, None])).sum(axis=2)  # [B, K]
        h = np.sqrt(slot.gains) + (np.sqrt(slot.mean_gains) * reflected[:, None])[:, :, None]  # [B, M, N, K]
        slot.gains = np.abs(h) ** 2


noma_envs.register_task(
    "Surface-v0",
    base="NOMA-MultiCell-v0",
    parts=[Surface()],
    cells=1,
    users=2,
    subchannels=1,
    min_distance_m=150,
    shadowing_db=2,
    path_loss_1m_db=70,  # a wall stands between the site and its users
    objective="sum_rate",
    power="equal",
)
