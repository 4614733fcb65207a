"""Matching an array's axes with those of a task's gains."""

import itertools
from dataclasses import dataclass

import numpy as np

Shape = tuple[int, ...]

_LETTERS = {"cells": "M", "sites": "M", "transmitters": "M", "subchannels": "N", "subcarriers": "J"}  # the rest are K


@dataclass(frozen=True)
class AxisOrder:
    """The order of a stored array's axes. T stands for slots, of which there may be any number.

    Attributes:
        slot_axes: The name and length of each axis of one slot's gains, in the task's order.
        stated: `channels_axes`, or None for the task's order.
    """

    slot_axes: tuple[tuple[str, int], ...]
    stated: str | None

    def __post_init__(self) -> None:
        if not set(self.letters) <= set(self.task_letters) or not 0 < len(self.letters) == len(set(self.letters)):
            meanings = ", ".join(f"{letter} for {name}" for letter, name in self._names.items())
            raise ValueError(f"channels_axes must name each axis at most once ({meanings}), not {self.stated!r}")

    @property
    def task_letters(self) -> str:
        return "T" + "".join(_LETTERS.get(name, "K") for name, _ in self.slot_axes)

    @property
    def letters(self) -> str:
        return self.task_letters if self.stated is None else self.stated

    @property
    def _names(self) -> dict[str, str]:
        return dict(zip(self.task_letters, ("slots", *dict(self.slot_axes))))

    @property
    def _lengths(self) -> dict[str, int]:
        return dict(zip(self.task_letters[1:], dict(self.slot_axes).values()))

    def fits(self, shape: Shape) -> bool:
        return self._slots(shape) > 0

    def check(self, shape: Shape) -> None:
        if self.fits(shape):
            return
        lengths, names = self._lengths, self._names
        wanted = ", ".join("slots" if axis == "T" else f"{lengths[axis]} {names[axis]}" for axis in self.letters)
        letters = [letter for letter in self.task_letters if lengths.get(letter) != 1]
        orders = map("".join, itertools.permutations(letters, max(1, sum(length != 1 for length in shape))))
        others = [repr(order) for order in orders if AxisOrder(self.slot_axes, order).fits(shape)]
        advice = f": if these are other axes, say channels_axes={' or '.join(others)}" if others else ""
        raise ValueError(f"channels must have the shape [{wanted}], not {list(shape)}{advice}")

    def arranged(self, values: np.ndarray) -> np.ndarray:
        """A read-only view `[T, *slot_axes]` of an array that fits. An axis that it lacks is repeated."""
        lengths = {"T": self._slots(values.shape), **self._lengths}
        present = [letter for letter in self.letters if lengths[letter] > 1]
        values = values.squeeze().transpose([present.index(letter) for letter in lengths if letter in present])
        index = tuple(slice(None) if letter in present else None for letter in lengths)
        return np.broadcast_to(values[index], tuple(lengths.values()))

    def _slots(self, shape: Shape) -> int:
        """0 if the shape does not fit. Axes of length 1 do not count, since MATLAB adds and drops them."""
        lengths, found = self._lengths, [length for length in shape if length != 1]
        wanted = [letter for letter in self.letters if lengths.get(letter) != 1]
        slots = 1
        if "T" in wanted and len(found) == len(wanted):
            slots = found.pop(wanted.index("T"))
        elif "T" in wanted and len(shape) < len(self.letters) and self.letters[-1] != "T":
            return 0  # an axis is missing, and it may be any of them
        return slots if found == [lengths[letter] for letter in wanted if letter != "T"] else 0
