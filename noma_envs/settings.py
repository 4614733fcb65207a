"""A group of a task's keywords that validates itself, and numbers that are drawn anew for each episode."""

import dataclasses
from collections.abc import Mapping
from typing import Any, Self

from noma_envs import checks

Keywords = Mapping[str, Any]


class Range(str):
    """A keyword's value "low:high". Each episode draws its own number from it, uniformly."""

    low: float
    high: float
    whole: bool  # whether only integers are drawn

    @classmethod
    def checked(cls, name: str, text: str, least: float, most: float, whole: bool = False) -> "Range":
        try:
            low, high = map(float, text.split(":"))
        except ValueError:
            raise ValueError(f"{name} must be a number or a range 'low:high', not {text!r}") from None
        if checks.number(name, low, least, most) > checks.number(name, high, least, most):
            raise ValueError(f"the range of {name} must run from low to high, not {text!r}")
        if whole and not (low.is_integer() and high.is_integer()):
            raise ValueError(f"the range of {name} must run between integers, not {text!r}")
        made = cls(f"{low:.12g}:{high:.12g}")
        made.low, made.high, made.whole = low, high, whole
        return made


def bounds(value: float | Range) -> tuple[float, float]:
    """The least and the most that a keyword can be in an episode."""
    return (value.low, value.high) if isinstance(value, Range) else (value, value)


class Settings:
    """The base of a frozen dataclass whose fields are keywords. It checks them in `__post_init__`."""

    def implied(self, current: Keywords, changes: Keywords) -> dict[str, Any]:
        """The keywords whose defaults follow from `changes`. Those that a user gives win over these.

        The values are not checked yet, and may be as a stored file holds them. `self` has the task's defaults.
        """
        return {}

    def keywords(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in self._fields()}

    def _fields(self) -> list[dataclasses.Field]:
        return [field for field in dataclasses.fields(self) if field.init] if dataclasses.is_dataclass(self) else []

    def __deepcopy__(self, memo: dict) -> Self:
        return self

    def _set(self, name: str, value: Any) -> None:
        object.__setattr__(self, name, value)

    def _check_integers(self, **limits: tuple[int, float]) -> None:
        for name, (low, high) in limits.items():
            self._set(name, checks.integer(name, getattr(self, name), low, high))

    def _check_numbers(self, **limits: tuple[float, float]) -> None:
        for name, (low, high) in limits.items():
            if isinstance(value := getattr(self, name), str) and ":" in value:
                raise ValueError(f"{name} cannot be a range, because it must be the same in every episode")
            self._set(name, checks.number(name, value, low, high))

    def _check_optional_numbers(self, **limits: tuple[float, float]) -> None:
        self._check_numbers(**{name: pair for name, pair in limits.items() if getattr(self, name) is not None})

    def _check_numbers_or_ranges(self, *, whole: bool = False, **limits: tuple[Any, float]) -> None:
        for name, (low, high) in limits.items():
            if isinstance(value := getattr(self, name), str):
                self._set(name, Range.checked(name, value, low, high, whole))
            else:
                (self._check_integers if whole else self._check_numbers)(**{name: (low, high)})

    def _check_optional_numbers_or_ranges(self, **limits: tuple[float, float]) -> None:
        given = {name: pair for name, pair in limits.items() if getattr(self, name) is not None}
        self._check_numbers_or_ranges(whole=False, **given)

    def _check_flags(self, *names: str) -> None:
        for name in names:
            self._set(name, checks.flag(name, getattr(self, name)))
