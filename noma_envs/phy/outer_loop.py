"""The outer loop of link adaptation, which steers each user's block errors to 10%."""

import numpy as np

from noma_envs.draws import Draws
from noma_envs.part import Network, Part, Per, Slot, State

STEP_UP_DB, STEP_DOWN_DB, MOST_DB = 0.5, 0.5 / 9, 10.0


class OuterLoop(Part):
    """Each user's offset is taken off the SINR that its sender expects. It is observed over 10 dB."""

    discount = 0.0  # the loop steers itself
    guarded = False

    def observations(self, config: Network) -> dict[str, Per]:
        return {"offsets": Per("user")}

    def reset(self, state: State, slot: Slot) -> None:
        state.offsets_db = np.zeros((slot.batch, slot.config.total_users), np.float32)

    def before(self, state: State, slot: Slot) -> None:
        slot.offsets_db = state.offsets_db
        slot.block_draws = Draws(slot.keys, "block errors", slot.time).uniform(*slot.gains.shape[2:])

    def after(self, state: State, slot: Slot) -> None:
        errors = slot.info["block_errors"]
        change_db = STEP_UP_DB * errors - STEP_DOWN_DB * (slot.info["blocks"] - errors)
        state.offsets_db = np.clip(state.offsets_db + change_db, -MOST_DB, MOST_DB, dtype=np.float32)

    def observe(self, state: State, slot: Slot) -> dict[str, np.ndarray]:
        return {"offsets": state.offsets_db / np.float32(MOST_DB)}
