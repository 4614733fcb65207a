"""The devices' queues, which send whole packets, and what each device remembers of its last slot."""

from dataclasses import dataclass

import numpy as np

from noma_envs.objectives.traffic import Queues, switch
from noma_envs.part import Slot, State
from noma_envs.settings import Range


@dataclass(frozen=True, kw_only=True)
class Packets(Queues):
    """Queues that lose one packet when their device is decoded. The reward is left as the task has set it.

    The state also has `sent` `[B, K]`, the action that last took effect, and `decoded`, which is 1 if it got through.
    """

    deadline_slots: int = 5
    buffer_packets: int = 8
    energy_price: float = 0.0
    burst_slots: float | Range = 20.0
    idle_slots: float | Range = 40.0
    burst_packets: float | Range = 0.75

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_numbers_or_ranges(burst_packets=(0, 1))

    def reset(self, state: State, slot: Slot) -> None:
        super().reset(state, slot)
        devices = state.packets.shape[:2]
        state.sent, state.decoded = np.zeros(devices, np.int64), np.zeros(devices, np.float32)

    def bursts(
        self, rng: np.random.Generator, shape: tuple[int, ...], burst_slots: float, idle_slots: float, packets: float
    ) -> np.ndarray:
        """In each slot of a burst, one packet arrives with the probability `packets`."""
        switches, chances = rng.random((2, *shape), np.float32)
        return (switch(switches, burst_slots, idle_slots) & (chances < packets)).view(np.uint8)

    def before(self, state: State, slot: Slot) -> None:
        slot.plan = state.packets

    def after(self, state: State, slot: Slot) -> None:
        state.sent, state.decoded = slot.info["sent"].copy(), slot.outcome.decoded
        self.send(state, slot, state.decoded, 1.0)

    def outlook(self, state: State) -> float:  # type: ignore[override]
        """A packet is paid for when it is delivered, so a queue stands for no later reward."""
        return 0.0
