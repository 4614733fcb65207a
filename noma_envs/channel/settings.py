"""The keywords that say how gains come about, and what is known of them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from noma_envs import checks
from noma_envs.channel.outdoors import OUTDOORS, Outdoors
from noma_envs.channel.propagation import ANTENNA_DBI, PEAK_SIGMAS, path_loss_db
from noma_envs.scenario.settings import Scenario
from noma_envs.settings import Keywords, Range, Settings, bounds

_PEAK_FADE_DB = 30
_MOST_OUTDOOR_SHADOWING_DB = max(model.blocked_shadowing_db for model in OUTDOORS.values())


@dataclass(frozen=True, kw_only=True)
class Propagation(Settings):
    """Path loss, shadowing and fading."""

    path_loss: str | Callable[..., Any] | None = None  # None is the power law of the next two
    path_loss_exponent: float | Range = 3.2
    path_loss_1m_db: float | Range = 38.5
    carrier_hz: float | Range = 3.5e9
    shadowing_db: float | Range | None = 8.0  # None is that of "uma" or "umi"
    decorrelation_m: float | Range = 50.0
    fading_correlation: float | Range | None = 0.0  # None follows from each user's speed
    rician_k_db: float | Range | None = None
    delay_spread_s: float | None = None  # None where each subchannel fades on its own

    def implied(self, current: Keywords, changes: Keywords) -> dict[str, Any]:
        """An outdoor model brings its own shadowing, and a speed its own fading, in place of the task's."""
        implied: dict[str, Any] = {}
        for name, cause, follows in (
            ("shadowing_db", "path_loss", isinstance(changes.get("path_loss"), str)),
            ("fading_correlation", "speed_m_s", changes.get("speed_m_s") is not None),
        ):
            own = getattr(self, name)
            if follows and current[name] == own:
                implied[name] = None
            elif cause in changes and not follows and current[name] is None:
                implied[name] = getattr(Propagation, name) if own is None else own
        return implied

    def __post_init__(self) -> None:
        if not callable(self.path_loss):
            checks.choice("path_loss", self.path_loss, (None, *OUTDOORS))
        carriers_hz = (5e8, 1e11) if self.outdoors else (1e6, 1e13)  # TR 38.901 holds no further
        self._check_numbers_or_ranges(
            path_loss_exponent=(0, 10), path_loss_1m_db=(0, 300), carrier_hz=carriers_hz, decorrelation_m=(1e-3, 1e9)
        )
        self._check_optional_numbers_or_ranges(shadowing_db=(0, 30), fading_correlation=(0, 1), rician_k_db=(-100, 100))
        self._check_optional_numbers(delay_spread_s=(0, 1e-2))
        if self.shadowing_db is None and not self.outdoors:
            raise ValueError("shadowing_db can be None only with path_loss='uma' or 'umi', which bring their own")

    @property
    def outdoors(self) -> Outdoors | None:
        """The model of TR 38.901 that `path_loss` names."""
        return OUTDOORS[self.path_loss] if isinstance(self.path_loss, str) else None

    def unused(self, scenario: Scenario) -> dict[str, str]:
        """The keywords that play no part, each with the reason."""
        if self.fading_correlation is None and not scenario.moves:
            raise ValueError("fading_correlation can be None only with a speed_m_s, from which it then follows")
        unused: dict[str, str] = {}
        if self.path_loss is not None:
            reason = "belongs to the power law, which path_loss has replaced"
            unused |= {"path_loss_exponent": reason, "path_loss_1m_db": reason}
        elif self.fading_correlation is not None:
            unused["carrier_hz"] = "counts only for a path_loss such as 'uma', and for fading that follows speed_m_s"
        if not scenario.moves:
            unused["decorrelation_m"] = "says how shadowing changes as a user moves, so it needs a speed_m_s"
        return unused

    def peak_gain_db(self, scenario: Scenario) -> float:
        """The most that any gain can be."""
        nearest_m = bounds(scenario.min_distance_m)[0]
        least_loss_db = 0.0  # no outdoor model gives less, and no user's function may
        if self.path_loss is None:
            losses_1m_db, exponents = bounds(self.path_loss_1m_db), bounds(self.path_loss_exponent)
            least_loss_db = min(path_loss_db(nearest_m, exponent, losses_1m_db[0]) for exponent in exponents)
        shadowing_db = _MOST_OUTDOOR_SHADOWING_DB if self.shadowing_db is None else bounds(self.shadowing_db)[1]
        return PEAK_SIGMAS * shadowing_db + _PEAK_FADE_DB + ANTENNA_DBI * (scenario.sectors > 1) - least_loss_db


@dataclass(frozen=True, kw_only=True)
class Estimation(Settings):
    """How old and how wrong the gains are that the sites know."""

    csi_delay: int | Range = 0
    csi_error_db: float | Range = 0.0

    def __post_init__(self) -> None:
        self._check_numbers_or_ranges(whole=True, csi_delay=(0, 1000))
        self._check_numbers_or_ranges(csi_error_db=(0, 30))

    @property
    def imperfect(self) -> bool:
        return bool(self.csi_delay or self.csi_error_db)
