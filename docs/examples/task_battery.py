"""Sites that live on harvested energy: what a site spends now, it lacks when the channel is better.

noma train ppo --task task_battery:Battery-v0 --out runs/battery
noma evaluate runs/battery uniform --task task_battery:Battery-v0
"""

from dataclasses import dataclass

import numpy as np

import noma_envs
from noma_envs import Part, Per


@dataclass(frozen=True)
class Battery(Part):
    """A site can spend at most its charge b, and then b <- min(b - spent + harvested, capacity)."""

    capacity_j: float = 1e-3
    harvest_w: float = 0.02  # on average; each slot's harvest is exponential

    terminates = True  # charge that is left at the end is worth nothing, so the agents see the time left

    def observations(self, config):
        return {"charge": Per("cell")}

    def infos(self, config):
        return {"wasted_j": Per("cell")}

    def reset(self, state, slot):
        state.charge_j = self.capacity_j * slot.rng.uniform(slot.config.cells)  # [B, M]

    def observe(self, state, slot):
        return {"charge": state.charge_j / self.capacity_j}

    def before(self, state, slot):
        slot.max_power_w = np.minimum(slot.max_power_w, state.charge_j / slot.config.slot_s)

    def after(self, state, slot):
        spent_j = slot.power_w.sum(axis=2) * slot.config.slot_s
        harvested_j = self.harvest_w * slot.config.slot_s * slot.rng.exponential(slot.config.cells)
        charge_j = np.maximum(state.charge_j - spent_j, 0) + harvested_j
        state.charge_j = np.minimum(charge_j, self.capacity_j)
        slot.info["wasted_j"] = charge_j - state.charge_j


noma_envs.register_task(
    "Battery-v0",
    base="NOMA-MultiCell-v0",
    parts=[Battery()],
    cells=2,
    users=2,
    subchannels=1,
    objective="sum_rate",
    power="agent",
    action_format="factored",
)
