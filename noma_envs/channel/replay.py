"""Playing a user's own gains."""

import dataclasses
import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np

from noma_envs import checks
from noma_envs._kernels import streams
from noma_envs.channel import plausibility
from noma_envs.channel.axes import AxisOrder
from noma_envs.channel.model import Channel
from noma_envs.channel.traces import UNITS, Reading, Trace, load_trace
from noma_envs.jit import small_kernel
from noma_envs.scenario.association import Association
from noma_envs.scenario.settings import Scenario
from noma_envs.settings import Keywords, Settings

FORM = ("channels_variable", "channels_axes", "channels_unit")  # how gains are stored, which is no part of a problem

_MODEL_USERS, _MODEL_GAINS = 2000, 2**22  # the most that is drawn to compare a trace with


class Network(Protocol):
    """What a trace is checked against: a task's config."""

    scenario: Scenario
    subchannels: int

    @property
    def gain_axes(self) -> dict[str, int]: ...
    @property
    def noise_w(self) -> float: ...
    @property
    def most_power_w(self) -> float: ...
    @property
    def max_gain(self) -> float: ...
    def replace(self, **changes: Any) -> Self: ...
    def open_channel(self, batch: int, threads: int) -> Channel: ...


@dataclass(frozen=True, kw_only=True)
class Replay(Settings):
    """A user's own gains, in place of the model's. In a finished config, `channels` is a `Trace` or None."""

    channels: Any = None
    channels_variable: str | None = None
    channels_axes: str | None = None
    channels_unit: str | None = None
    channels_part: tuple[float, float] | None = None

    def implied(self, current: Keywords, changes: Keywords) -> dict[str, Any]:
        """What was said of one trace does not pass to the next."""
        return dict.fromkeys((*FORM, "channels_part")) if "channels" in changes else {}

    def __post_init__(self) -> None:
        if self.channels is None and (said := [key for key, value in self.keywords().items() if value is not None]):
            raise ValueError(f"{said[0]} describes a trace, so it needs channels=")
        for name in FORM:
            if not isinstance(value := getattr(self, name), str | None):
                raise TypeError(f"{name} must be text, not {value!r}")
        if self.channels_axes is not None:
            self._set("channels_axes", self.channels_axes.upper())
        if self.channels_unit is not None:
            self._set("channels_unit", self.channels_unit.lower())
            checks.choice("channels_unit", self.channels_unit, UNITS)
        if self.channels_part is not None:
            if np.shape(self.channels_part) != (2,):
                raise ValueError(f"channels_part must be two shares, such as (0.8, 1), not {self.channels_part!r}")
            first, last = (checks.number("channels_part", share, 0, 1) for share in self.channels_part)
            self._set("channels_part", None if (first, last) == (0, 1) else (first, last))

    @property
    def slots(self) -> range:
        """The slots of the whole trace that are played."""
        return part_slots(self.channels_part, len(self.channels.gains))

    @property
    def gains(self) -> np.ndarray | None:
        """`[T, *gain_shape]`, a read-only view of the slots that are played."""
        return None if self.channels is None else self.channels.gains[self.slots.start : self.slots.stop]

    def loaded(self, config: Network) -> "Replay":
        """With `channels` as a trace that suits the rest of `config`."""
        order = AxisOrder(tuple(config.gain_axes.items()), self.channels_axes)
        noise_w = config.noise_w if self.channels_unit == "over_noise" else None
        trace = load_trace(self.channels, Reading(self.channels_variable, order, self.channels_unit, noise_w))
        loaded = dataclasses.replace(self, channels=trace)
        if not loaded.slots:
            raise ValueError(f"channels_part={self.channels_part} holds none of the trace's {len(trace.gains)} slots")
        if math.isinf(trace.peak) and self.channels_unit is None:
            raise ValueError("channels hold an infinity: if they are path losses in dB, say channels_unit='loss_db'")
        levels = _levels(trace.sample, config)
        model = functools.cache(lambda: _model_levels(config.replace(channels=None)))
        if self.channels_unit is None:
            plausibility.check_scale(trace, levels, model, config.noise_w, config.most_power_w)
        if trace.peak > config.max_gain:
            raise ValueError(
                f"channels must give gains from 0 to {config.max_gain:g}, but one is {trace.peak:g}: check "
                "channels_unit, which is 'db' for gains (negative numbers) and 'loss_db' for losses (positive ones)"
            )
        if config.scenario.cells > 1 and config.scenario.association is None:
            plausibility.check_order(levels, model, config.scenario.home)
        return loaded


def part_slots(part: Sequence[float] | None, length: int) -> range:
    """The slots that a value of `channels_part` picks from a trace of so many."""
    return range(length) if part is None else range(round(part[0] * length), round(part[1] * length))


def _levels(gains: np.ndarray, config: Network) -> plausibility.Levels:
    return gains.reshape(len(gains), config.scenario.cells, config.subchannels, -1).mean(axis=2, dtype=np.float64)


def _model_levels(config: Network) -> plausibility.Levels:
    users, gains = config.scenario.total_users, math.prod(config.gain_axes.values())
    count = max(1, min(_MODEL_USERS // users, _MODEL_GAINS // gains))
    keys = np.tile(streams.key(0), (count, 1))
    keys[:, 3] = np.arange(1, count + 1)
    channel = config.open_channel(count, 1)
    channel.restart(keys, np.ones(count, bool), None)
    return _levels(channel.gains, config)


class ReplayedChannel(Channel):
    """Each environment goes round a range of a trace's slots, by default all that are played.

    Attributes:
        cursors: `[B, 3]`: each environment's slot, and its range's start and stop, counted in the whole trace.
    """

    def __init__(self, scenario: Scenario, replay: Replay, bands: int, batch: int) -> None:
        super().__init__(scenario, batch)
        self.trace: Trace = replay.channels
        self.played = replay.slots
        self.shape = (batch, scenario.cells, bands, -1)
        self.cursors = np.tile([self.played.start, self.played.start, self.played.stop], (batch, 1))
        self.association = Association(scenario, self.serving, self.roster) if scenario.hands_over else None
        self._read()

    @property
    def former(self) -> np.ndarray | None:
        return self.association.former if self.association else None

    @property
    def mean_gains(self) -> np.ndarray:
        """A trace does not say what is fading, so this is the slot's mean over the bands."""
        return self.gains.mean(axis=2)

    def starts(self, seeds: Sequence[int | None], episode_length: int, options: dict[str, Any]) -> np.ndarray:
        """The `cursors` after a reset. Seed s starts at episode s, modulo their number, and no seed goes on."""
        cursors, played = self.cursors - self.played.start, len(self.played)
        seeded = [b for b, seed in enumerate(seeds) if seed is not None]
        cursors[seeded, 1:] = 0, played
        if "slot_range" in options:
            cursors[:, 1:] = first, stop = checks.array("slot_range", options["slot_range"], (2,), np.int64)
            if not 0 <= first < stop <= played:
                raise ValueError(f"slot_range must rise within the trace's {played} slots, not from {first} to {stop}")
        firsts, lengths = cursors[:, 1], cursors[:, 2] - cursors[:, 1]
        for b in seeded:
            cursors[b, 0] = firsts[b] + int(seeds[b] or 0) % math.ceil(lengths[b] / episode_length) * episode_length
        if "start_slot" in options:
            shape = (len(cursors),) if np.ndim(options["start_slot"]) else ()
            cursors[:, 0] = checks.array("start_slot", options["start_slot"], shape, np.int64)
        cursors[:, 0] = firsts + (cursors[:, 0] - firsts) % lengths
        return cursors + self.played.start

    def restart(self, keys: np.ndarray, mask: np.ndarray, start: np.ndarray | None) -> None:
        if start is not None:
            self.cursors = np.where(mask[:, None], start, self.cursors)
        self._read()
        if self.association:
            self.association.restart(self.gains.mean(axis=2, keepdims=True), mask)

    def advance(self, mask: np.ndarray) -> None:
        _go_round(mask, self.cursors)
        self._read()
        if self.association:
            self.association.advance(self.gains.mean(axis=2, keepdims=True), mask)

    def _read(self) -> None:
        gains, slots = self.trace.gains, self.cursors[:, 0]
        # `take` is the faster, but would copy all of a trace that is kept in its file's order.
        read = gains.take(slots, axis=0) if gains.flags.c_contiguous else np.ascontiguousarray(gains[slots])
        self.gains = read.reshape(self.shape)


@small_kernel
def _go_round(mask: np.ndarray, cursors: np.ndarray) -> None:
    for b in range(len(mask)):
        if mask[b]:
            cursors[b, 0] = cursors[b, 0] + 1 if cursors[b, 0] + 1 < cursors[b, 2] else cursors[b, 1]
