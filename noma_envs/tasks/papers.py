"""The two papers' tasks, and their variants."""

from noma_envs.clustering.config import ClusteringConfig
from noma_envs.config import TaskConfig
from noma_envs.multicell.config import MultiCellConfig, with_defaults
from noma_envs.objectives.fair import Fairness
from noma_envs.objectives.traffic import Queues

# The efficiency allocator would starve users on these tasks, so the agents choose the power. `objective` only says
# what an allocator maximises, under the ledger's weights.
_PLANNING = with_defaults(
    MultiCellConfig.sections, coverage=False, power="agent", action_format="discrete", split="weighted"
)


class FairConfig(MultiCellConfig):
    """More users than places, and proportional fairness."""

    sections = with_defaults(_PLANNING, users=10, objective="sum_rate")
    own_parts = (Fairness(),)


class TrafficConfig(MultiCellConfig):
    """Bursty packets with deadlines, under stale gains."""

    sections = with_defaults(_PLANNING, episode_length=200, fading_correlation=0.9, csi_delay=1)
    own_parts = (Queues(),)


TASKS: dict[str, TaskConfig] = {
    "NOMA-MultiCell-v0": MultiCellConfig(),
    "NOMA-MultiCellFair-v0": FairConfig(),
    "NOMA-MultiCellTraffic-v0": TrafficConfig(),
    "NOMA-MultiCellLarge-v0": MultiCellConfig(cells=19, subchannels=8, users=8, observation="local"),
    "NOMA-Clustering-v0": ClusteringConfig(),
    "NOMA-ClusteringSelective-v0": ClusteringConfig(delay_spread_s=100e-9),
}
