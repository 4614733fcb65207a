"""The registered tasks: each id with its config."""

from typing import Any

from noma_envs import checks
from noma_envs.clustering.config import ClusteringConfig
from noma_envs.config import TaskConfig
from noma_envs.multicell.config import MultiCellConfig
from noma_envs.multicell.fair import FairConfig
from noma_envs.multicell.traffic import TrafficConfig

TASKS: dict[str, TaskConfig] = {
    "NOMA-MultiCell-v0": MultiCellConfig(),
    "NOMA-MultiCellFair-v0": FairConfig(),
    "NOMA-MultiCellTraffic-v0": TrafficConfig(),
    "NOMA-MultiCellLarge-v0": MultiCellConfig(cells=19, subchannels=8, users=8, observation="local"),
    "NOMA-Clustering-v0": ClusteringConfig(),
    "NOMA-ClusteringSelective-v0": ClusteringConfig(delay_spread_s=100e-9),
}


def make_config(task: str, **keywords: Any) -> Any:
    """The config that `gymnasium.make(task, **keywords)` would use."""
    checks.choice("task", task, TASKS)
    return TASKS[task].replace(**keywords)


def departures(task: str, described: dict[str, Any]) -> dict[str, Any]:
    """The part of a described config that is not the task's default. It stays the same as releases add keywords."""
    defaults = make_config(task).describe()
    return {key: value for key, value in described.items() if key not in defaults or defaults[key] != value}


def completed(task: str, described: dict[str, Any]) -> dict[str, Any]:
    """A stored description, with the defaults of keywords that were added since."""
    return make_config(task).describe() | described
