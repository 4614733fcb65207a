"""Running a user's part safely: on copies, with every result checked and every error naming the part."""

import difflib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np

from noma_envs import checks
from noma_envs.channel.model import Channel
from noma_envs.draws import Draws
from noma_envs.interface.scaling import LIMIT
from noma_envs.part import Info, Network, Part, Slot, State

MOVES = ("sites_m", "positions_m")
BEFORE = (*MOVES, "gains", "max_power_w", "user_power_w", "allowed", "weights")
_AFTER = ("reward", "cell_rewards", "done", "info")
_HOOKS = ("actions", "observations", "infos", "reset", "before", "after", "observe", "outlook")
_MOST_W, _MOST_WEIGHT, _FARTHEST_M = 1e6, 1e6, 1e9


def check_part(part: Part) -> None:
    """Refuse a misspelt hook, which would never run, and a field whose value is not of its annotated type."""
    kind = type(part)
    unused = [hook for hook in _HOOKS if getattr(kind, hook) is getattr(Part, hook)]
    for name in set(dir(kind)) - set(dir(Part)):
        if callable(getattr(kind, name)) and (close := difflib.get_close_matches(name, unused, 1, 0.85)):
            raise TypeError(f"{kind.__name__}.{name} would never be called. Did you mean {close[0]!r}?")
    if len(unused) == len(_HOOKS) and hasattr(kind, "step"):
        raise TypeError(f"{kind.__name__}.step would never be called: a part works in `before` and `after`")
    for field in part._fields():
        value, annotation = getattr(part, field.name), getattr(field.type, "__name__", field.type)
        if annotation == "bool":
            checks.flag(field.name, value)
        elif annotation in ("int", "float") and isinstance(value, str):
            raise TypeError(f"{field.name} must be a number, not {value!r}")


class Guard:
    """Stands in for a part, with the same hooks.

    Args:
        name: The part's name in errors and for its random streams.
        changeable: Those of `BEFORE` that mean something on this task.
    """

    def __init__(self, part: Part, name: str, config: Network, changeable: Collection[str], max_gain: float) -> None:
        self.part, self.name, self.changeable, self.max_gain = part, name, changeable, max_gain
        self.observed = {key: per.full_shape(config) for key, per in part.observations(config).items()}
        self.reported = {key: per.full_shape(config) for key, per in part.infos(config).items()}
        self.channel: Channel  # set by the simulator

    def reset(self, state: State, slot: Slot) -> None:
        self._run("reset", state, slot, ())

    def before(self, state: State, slot: Slot) -> None:
        changed = self._run("before", state, slot, self.changeable)
        with self._blame("before"):
            if moved := [key for key in MOVES if key in changed]:
                if slot.positions_m is None:
                    raise ValueError(f"slot.{moved[0]} cannot change under replayed channels, which have no positions")
                for key in moved:
                    setattr(slot, key, _finite(f"slot.{key}", changed.pop(key), getattr(slot, key).shape, _FARTHEST_M))
            if "gains" in changed:
                self._set_gains(slot, checks.non_negative("slot.gains", changed.pop("gains"), slot.gains.shape, np.inf))
            if moved:
                mean_gains = self.channel.mean_gains_at(slot.sites_m, slot.positions_m)
                self._set_gains(slot, slot.gains * _ratio(mean_gains, slot.mean_gains)[:, :, None])
                slot.mean_gains = mean_gains
            users = slot.serving.shape
            for key, value in changed.items():
                if key == "allowed":
                    slot.allowed = _flags("slot.allowed", value, users)
                elif key == "weights":
                    slot.weights = checks.non_negative("slot.weights", value, users, _MOST_WEIGHT)
                else:
                    watts = _finite(f"slot.{key}", value, getattr(slot, key).shape, _MOST_W)
                    if watts.min() < 0:
                        raise ValueError(f"slot.{key} must not be negative, but one is {watts.min():g}")
                    setattr(slot, key, watts)

    def after(self, state: State, slot: Slot) -> None:
        changed = self._run("after", state, slot, _AFTER)
        with self._blame("after"):
            if "reward" in changed and hasattr(slot, "cell_rewards") and "cell_rewards" not in changed:
                raise ValueError(
                    "with reward='cell', a part that changes slot.reward must change slot.cell_rewards too"
                )
            for key in changed.keys() & {"reward", "cell_rewards"}:
                setattr(slot, key, _finite(f"slot.{key}", changed[key], getattr(slot, key).shape))
            if "done" in changed:
                slot.done = _flags("slot.done", changed["done"], (slot.batch,))
            added = {key: value for key, value in changed.get("info", {}).items() if key not in slot.info}
            slot.info = slot.info | self._declared("infos", added, self.reported, slot.batch)

    def observe(self, state: State, slot: Slot) -> Info:
        view, _ = self._lend("observe", slot, ())
        with self._blame("observe"):
            values = self.part.observe(State(**{key: _read_only(value) for key, value in vars(state).items()}), view)
            if not isinstance(values, dict):
                raise TypeError(f"it must return a dict of arrays, not {type(values).__name__}")
            declared = self._declared("observations", values, self.observed, slot.batch)
            return {key: value.clip(-LIMIT, LIMIT).astype(np.float32) for key, value in declared.items()}

    def outlook(self, state: State) -> Any:
        with self._blame("outlook"):
            value = self.part.outlook(state)
            return _finite("its result", value, tuple(map(len, vars(state).values()))[:1] if np.ndim(value) else ())

    @contextmanager
    def _blame(self, hook: str) -> Iterator[None]:
        """Name the part in any error, and refuse what it has stored in itself."""
        own = dict(vars(self.part))
        try:
            yield
            for key, value in list(vars(self.part).items()):
                if value is not own.get(key) and not isinstance(getattr(type(self.part), key, None), cached_property):
                    vars(self.part).clear()
                    vars(self.part).update(own)
                    raise ValueError(f"keep {key} in `state`, not in `self`, which all environments and replays share")
        except Exception as error:
            if type(error) in (ValueError, TypeError):
                raise type(error)(f"{self.name}.{hook}: {error}") from error
            error.add_note(f"raised in {self.name}.{hook}")
            raise

    def _lend(self, hook: str, slot: Slot, changeable: Collection[str]) -> tuple[Slot, dict[str, Any]]:
        """A slot for the hook to work on, and the values that it holds at first."""
        given = dict(vars(slot))
        if not len(slot.weights):
            given["weights"] = np.ones(slot.serving.shape, np.float32)
        given = {key: _read_only(value) for key, value in given.items()}
        given["rng"] = Draws(slot.keys, f"{self.name}.{hook}", slot.time)
        view = Slot()
        vars(view).update(given, **{key: given[key].copy() for key in changeable if given.get(key) is not None})
        return view, given

    def _run(self, hook: str, state: State, slot: Slot, changeable: Collection[str]) -> dict[str, Any]:
        """Call a hook, check the state that it leaves, and return what it has changed in the slot, unchecked."""
        if getattr(type(self.part), hook) is getattr(Part, hook):
            return {}
        shapes = {key: value.shape for key, value in vars(state).items()}
        vars(state).update({key: value.copy() for key, value in vars(state).items()})
        view, given = self._lend(hook, slot, changeable)
        with self._blame(hook):
            if getattr(self.part, hook)(state, view) is not None:
                raise TypeError("it must change the state and the slot, and return nothing")
            _check_state(state, slot.batch, None if hook == "reset" else shapes)
            changed = {key: value for key, value in vars(view).items() if key not in given or value is not given[key]}
            for key in changed:
                if key not in changeable or key not in given:
                    may = ", ".join(f"slot.{one}" for one in changeable if one in given) or "nothing in the slot"
                    raise ValueError(f"it cannot set slot.{key}. On this task it may change {may}")
            return {key: value for key, value in changed.items() if not _same(value, given[key])}

    def _set_gains(self, slot: Slot, gains: np.ndarray) -> None:
        """What the sites know changes by the same factor, so that it stays as wrong as it was."""
        if not gains.max() <= self.max_gain:
            raise ValueError(f"slot.gains must be at most {self.max_gain:g}, but one is {gains.max():g}")
        if slot.known is slot.gains:
            slot.known = gains
        else:
            known = np.where(slot.gains > 0, slot.known * _ratio(gains, slot.gains), gains)
            slot.known = known.clip(max=self.max_gain)
        slot.gains = gains

    @staticmethod
    def _declared(method: str, values: dict[str, Any], shapes: dict[str, tuple[int, ...]], batch: int) -> Info:
        if values.keys() != shapes.keys():
            raise ValueError(f"it gave {list(values)}, but its method `{method}` declares {list(shapes)}")
        return {key: _finite(repr(key), values[key], (batch, *shape)) for key, shape in shapes.items()}


def _read_only(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _read_only(one) for key, one in value.items()}
    if isinstance(value, np.ndarray):
        value = value.view()
        value.flags.writeable = False
    return value


def _same(value: Any, before: Any) -> bool:
    return isinstance(value, np.ndarray) and isinstance(before, np.ndarray) and np.array_equal(value, before)


def _ratio(new: np.ndarray, old: np.ndarray) -> np.ndarray:
    return np.divide(new, old, out=np.ones_like(new), where=old > 0)


def _finite(name: str, value: Any, shape: tuple[int, ...], most: float = np.inf) -> np.ndarray:
    found = np.asarray(value)
    values = checks.array(name, found + 0.0 if found.dtype == bool else found, shape, np.float64)
    if not np.isfinite(values).all():
        raise ValueError(f"{name} holds a NaN or an infinity")
    if np.abs(values).max() > most:
        raise ValueError(f"{name} must be within {most:g}, but one is {np.abs(values).max():g}")
    return values


def _flags(name: str, value: Any, shape: tuple[int, ...]) -> np.ndarray:
    flags = np.array(value, order="C")
    if flags.dtype != bool or flags.shape != shape:
        raise ValueError(f"{name} must be booleans of shape {shape}, not {flags.dtype} of shape {flags.shape}")
    return flags


def _check_state(state: State, batch: int, shapes: dict[str, tuple[int, ...]] | None) -> None:
    """After reset, `shapes` are those that the state must keep."""
    for key, value in vars(state).items():
        if not isinstance(value, np.ndarray) or value.shape[:1] != (batch,) or value.dtype.kind not in "biufc":
            raise ValueError(f"state.{key} must be a numeric array with a first axis of {batch}, for the environments")
        if shapes is not None and key not in shapes:
            raise ValueError(f"state.{key} must first be set in `reset`")
        if shapes is not None and value.shape != shapes[key]:
            raise ValueError(f"state.{key} must keep the shape {shapes[key]}, not {value.shape}")
        if value.dtype.kind in "fc" and np.isnan(value).any():
            raise ValueError(f"state.{key} holds a NaN")
        setattr(state, key, value.copy())  # it may be one of the simulator's arrays
