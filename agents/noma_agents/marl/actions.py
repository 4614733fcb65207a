"""One agent's action space as a network sees it: some choices, and some real values from -1 to 1."""

from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from noma_envs.interface.controls import choice_counts

FORBIDDEN = -1e9  # the output of a masked choice. An infinity would make the entropy a NaN


class Actions:
    """A network's outputs `[..., size]` hold a number for each choice of each discrete entry, and then the real values.

    Attributes:
        counts: The number of choices of each discrete entry.
        reals: The number of real values.
    """

    def __init__(self, space: Any) -> None:
        self.keyed = isinstance(space, spaces.Dict)
        parts = dict(space.items()) if self.keyed else {"": space}
        self.boxes = {key: part for key, part in parts.items() if isinstance(part, spaces.Box)}
        self.discrete = {key: part for key, part in parts.items() if key not in self.boxes}
        self.counts = [int(count) for part in self.discrete.values() for count in choice_counts(part)]
        self.reals = sum(part.shape[0] for part in self.boxes.values())
        self.size = sum(self.counts) + self.reals

    def split(self, outputs: Tensor) -> tuple[list[Tensor], Tensor]:
        """`[..., count]` for each discrete entry, and `[..., reals]`."""
        *entries, reals = outputs.split([*self.counts, self.reals], dim=-1)
        return entries, reals

    def best(self, outputs: Tensor) -> Tensor:
        """`[..., entries + reals]`: the choice with the highest output in each entry, and then the real values."""
        entries, reals = self.split(outputs)
        return torch.cat([*(entry.argmax(dim=-1, keepdim=True) for entry in entries), reals], dim=-1)

    def chosen(self, entries: list[Tensor], actions: Tensor) -> Tensor:
        """`[...]`: the sum, over the discrete entries, of the number that belongs to the action's choice."""
        total = actions.new_zeros(actions.shape[:-1])
        for index, entry in enumerate(entries):
            total = total + entry.gather(-1, actions[..., index, None].long())[..., 0]
        return total

    def for_env(self, actions: Tensor) -> Any:
        """Actions `[B, agents, entries + reals]` in the form of the space."""
        values, start = actions.cpu().numpy(), 0
        parts: dict[str, np.ndarray] = {}
        for key, space in (self.discrete | self.boxes).items():
            width = int(np.prod(space.shape))
            part, start = values[..., start : start + width].reshape(*values.shape[:2], *space.shape), start + width
            if key in self.boxes:
                part = space.low + (part.clip(-1, 1) + 1) / 2 * (space.high - space.low)
            parts[key] = part.astype(space.dtype)
        return parts if self.keyed else parts[""]
