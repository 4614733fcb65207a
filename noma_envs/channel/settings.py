"""The keywords that say how gains come about, and what is known of them."""

from dataclasses import dataclass

from noma_envs.channel.propagation import PEAK_SIGMAS, path_loss_db
from noma_envs.scenario.settings import Scenario
from noma_envs.settings import Range, Settings, bounds

_PEAK_FADE_DB = 30


@dataclass(frozen=True, kw_only=True)
class Propagation(Settings):
    """Path loss, shadowing and fading."""

    path_loss_exponent: float | Range = 3.2
    path_loss_1m_db: float | Range = 38.5
    shadowing_db: float | Range = 8.0
    fading_correlation: float | Range = 0.0
    delay_spread_s: float | None = None  # None where each subchannel fades on its own

    def __post_init__(self) -> None:
        self._check_numbers_or_ranges(
            path_loss_exponent=(0, 10), path_loss_1m_db=(0, 300), shadowing_db=(0, 30), fading_correlation=(0, 1)
        )
        self._check_optional_numbers(delay_spread_s=(0, 1e-2))

    def peak_gain_db(self, scenario: Scenario) -> float:
        """The most that any gain can be."""
        least_loss_db = min(
            path_loss_db(scenario.min_distance_m, exponent, bounds(self.path_loss_1m_db)[0])
            for exponent in bounds(self.path_loss_exponent)
        )
        return PEAK_SIGMAS * bounds(self.shadowing_db)[1] + _PEAK_FADE_DB - least_loss_db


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
