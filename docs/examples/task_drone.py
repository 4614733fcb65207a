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
        return {"to_users": Per("cell", 2)}

    def infos(self, config):
        return {"flown_m": Per("cell")}

    def observe(self, state, slot):
        centres_m = slot.positions_m.reshape(slot.batch, slot.config.cells, -1, 2).mean(axis=2)  # [B, M, 2]
        return {"to_users": (centres_m - slot.sites_m) / 50}

    def before(self, state, slot):
        slot.sites_m += self.step_m * slot.action["velocity"]  # the gains follow

    def after(self, state, slot):
        speed = np.linalg.norm(slot.action["velocity"], axis=2)  # [B, M]
        slot.reward -= self.flight_price * (speed**2).sum(axis=1)
        slot.info["flown_m"] = self.step_m * speed


def crowds(rng, config):
    """Each cell's users stand together, at a place of their own in each episode."""
    centres_m = config.sites_m + rng.uniform(-200, 200, (config.cells, 2))
    return centres_m.repeat(config.users, axis=0) + rng.normal(0, 10, (config.total_users, 2))


noma_envs.register_task(
    "Drone-v0",
    base="NOMA-MultiCell-v0",
    parts=[Drones()],
    cells=2,
    users=2,
    users_m=crowds,
    subchannels=1,
    site_distance_m=1000,
    min_distance_m=30,  # which stands for the drones' height
    shadowing_db=2,
    episode_length=20,
)
