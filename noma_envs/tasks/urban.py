"""A city network: 21 sectors, 210 walking users, stale reports and block errors."""

import numpy as np

from noma_envs.config import TaskConfig
from noma_envs.multicell.config import with_defaults
from noma_envs.scoring import Metric, Scoring, Tally, Twin
from noma_envs.tasks.papers import FairConfig


def geometric_mean_bps(throughputs_bps: np.ndarray, floor_bps: float) -> np.ndarray:
    """Over the last axis. The utility's floor is added first and then taken off, so that one 0 does not make it 0."""
    return np.exp(np.log(throughputs_bps + floor_bps).mean(axis=-1)) - floor_bps


def _geometric_mean_mbps(tally: Tally, config: FairConfig) -> np.ndarray:
    return geometric_mean_bps(tally.throughputs_bps, config.floor_bps) / 1e6


def _fifth_percentile_kbps(tally: Tally, config: FairConfig) -> np.ndarray:
    return np.percentile(tally.throughputs_bps, 5, axis=1) / 1e3


def _one_place(config: FairConfig) -> dict[str, str]:
    return {"access": "oma"}


class UrbanConfig(FairConfig):
    """TR 38.901's urban macro cells, under Fair's utility."""

    sections = with_defaults(
        FairConfig.sections,
        cells=21,
        sectors=3,
        site_distance_m=500.0,
        cell_shape="hexagon",
        wrap_around=True,
        min_distance_m=35.0,
        association="strongest",
        handover_margin_db=1.0,
        max_users=24,
        speed_m_s=3.0,
        path_loss="uma",
        carrier_hz=3.5e9,
        subchannels=8,
        subchannel_hz=1.08e6,
        noise_dbm_hz=-165.0,
        max_power_w=40.0,
        csi_delay=4,
        rate_model="mcs",
        episode_length=200,
        action_format="factored",
        observation="neighbours",
        neighbours=6,
    )
    scoring = Scoring(
        metrics=(
            Metric("geometric_mean_mbps", "geometric mean Mbit/s", _geometric_mean_mbps, 3),
            Metric("rate_p5_kbps", "5% rate kbit/s", _fifth_percentile_kbps, 0),
        ),
        twins=tuple(Twin("OMA twin", name, _one_place) for name in ("cell-alone", "proportional-fair")),
    )

    @property
    def shown_neighbours(self) -> int | None:
        """A local view holds only what its own cell could measure."""
        return 0 if self.interface.observation == "local" else super().shown_neighbours


TASKS: dict[str, TaskConfig] = {"NOMA-Urban-v0": UrbanConfig()}
