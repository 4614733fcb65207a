"""The keywords that say what a link is."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from noma_envs import checks, rules
from noma_envs.settings import Keywords, Settings

_SPLITS = {
    "paper": rules.PAPER,
    "weighted": rules.WEIGHTED,
    "agent": rules.WEIGHTED,  # which stands for the agents' best choice
    "fractional": rules.FRACTIONAL,
    "min_rate": rules.MIN_RATE,
}


@dataclass(frozen=True, kw_only=True)
class Band(Settings):
    """The N subchannels that every cell reuses."""

    subchannels: int = 4
    subchannel_hz: float = 180e3
    noise_dbm_hz: float = -170.0

    def __post_init__(self) -> None:
        self._check_integers(subchannels=(1, 1024))
        self._check_numbers(subchannel_hz=(1, 1e12), noise_dbm_hz=(-250, 100))


@dataclass(frozen=True, kw_only=True)
class Links(Settings):
    """How up to `places` members share a link, and how their signals are decoded."""

    access: str = "noma"
    places: int = 2
    direction: str = "downlink"
    split: str | float | tuple[float, ...] | None = "paper"
    sic: bool = True
    sic_residual: float = 0.0
    max_sinr_db: float | None = None
    rate_model: str = "shannon"

    @classmethod
    def implied(cls, current: Keywords, changes: Keywords) -> dict[str, Any]:
        implied: dict[str, Any] = {}
        if str(changes.get("access", current["access"])) != current["access"]:
            implied["places"] = 1 if changes["access"] == "oma" else cls.places
        wanted = {**current, **implied, **changes}
        many = isinstance(wanted["places"], int | np.integer) and wanted["places"] > 2
        if str(wanted["direction"]) == "uplink":
            implied["split"] = None
        elif current["split"] is None or (many and (current["split"] == "paper" or type(current["split"]) is float)):
            implied["split"] = "fractional" if many else cls.split
        return implied

    def __post_init__(self) -> None:
        checks.choice("access", self.access, ("noma", "oma"))
        checks.choice("direction", self.direction, ("downlink", "uplink"))
        checks.choice("rate_model", self.rate_model, ("shannon", "mcs"))
        self._check_integers(places=(1, rules.MAX_PLACES))
        self._check_flags("sic")
        self._check_numbers(sic_residual=(0, 1))
        self._check_optional_numbers(max_sinr_db=(-100, 300))
        if self.access == "oma" and self.places != 1:
            raise ValueError(f"access='oma' means one place on a link, and conflicts with places={self.places}")
        if self.sic_residual and not self.sic:
            raise ValueError("with sic=False nothing is cancelled, so there is no sic_residual")
        if not self.uplink:
            self._check_split()
        elif self.split is not None:
            raise ValueError("with direction='uplink' there is no split: each member has a power of its own")

    def _check_split(self) -> None:
        given: Any = self.split
        if isinstance(given, str | None):
            checks.choice("split", given, _SPLITS)
        elif np.ndim(given):
            shares = tuple(checks.number("each share in split", share, 0, 1) for share in given)
            if self.places > 1 and len(shares) != self.places:
                raise ValueError(f"split lists {len(shares)} shares, but places is {self.places}")
            if not math.isclose(sum(shares), 1, abs_tol=0.011):
                raise ValueError(f"the shares in split must add up to 1, not {sum(shares):g}")
            self._set("split", shares)
        else:
            self._check_numbers(split=(0, 1))
        if self.places > 2 and (self.split == "paper" or isinstance(self.split, float)):
            raise ValueError(
                f"split={self.split!r} is for two users, and places is {self.places}: give a list of shares, "
                "'fractional', 'weighted', 'min_rate' or 'agent'"
            )
        if self.split == "agent" and self.places == 1:
            raise ValueError("with access='oma' or places=1 there is no split for the agents to choose")

    @property
    def uplink(self) -> bool:
        return self.direction == "uplink"

    def rule_fields(self) -> dict[str, Any]:
        """This part's fields of `rules.RULES`."""
        split, shares = rules.FIXED, np.zeros(rules.MAX_PLACES)
        if self.places == 1 or self.split is None:
            shares[0] = 1
        elif isinstance(self.split, str):
            split = _SPLITS[self.split]
        elif isinstance(self.split, tuple):
            split, shares[: self.places] = rules.LISTED, np.divide(self.split, sum(self.split))
        else:
            shares[0] = self.split
        return {
            "split": split,
            "shares": shares,
            "residual": (self.sic_residual if self.sic else 1.0) * (self.places > 1),
            "sic": self.sic,
            "uplink": self.uplink,
            "max_sinr": np.inf if self.max_sinr_db is None else 10 ** (self.max_sinr_db / 10),
        }
