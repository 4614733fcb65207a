"""Sites on drones: the agents fly them towards their users, and pay for the energy of flying.

noma train ppo --task task_drone:Drone-v0 --out runs/drone
noma evaluate runs/drone uniform --task task_drone:Drone-v0
"""

from dataclasses import dataclass

import numpy as np

import noma_envs
from noma_envs import Part, Per


@dataclass(frozen=True)
class Drones(Part):
    """Each slot, site m moves by q_m <- q_m + step v_m, for an action v_m in [-1, 1]^2, at a cost of price |v_m|^2."""

    step_m: float = 30.0
    flight_price: float = 0.02

    def actions(self, config):
        return {"velocity": Per("cell", 2)}

    def observations(self, config):
        return {"offsets": Per("user", 2)}

    def infos(self, config):
        return {"flown_m": Per("cell")}

    def observe(self, state, slot):
        own_site_m = np.take_along_axis(slot.sites_m, slot.serving[..., None], axis=1)  # [B, K, 2]
        return {"offsets": (slot.positions_m - own_site_m) / 200}

    def before(self, state, slot):
        slot.sites_m += self.step_m * slot.action["velocity"]  # the gains follow

    def after(self, state, slot):
        speed = np.linalg.norm(slot.action["velocity"], axis=2)  # [B, M]
        slot.reward -= self.flight_price * (speed**2).sum(axis=1)
        slot.info["flown_m"] = self.step_m * speed


noma_envs.register_task(
    "Drone-v0",
    base="NOMA-MultiCell-v0",
    parts=[Drones()],
    cells=2,
    users=2,
    subchannels=1,
    site_distance_m=1000,
    min_distance_m=30,  # which stands for the drones' height
    shadowing_db=2,
    episode_length=20,
)
