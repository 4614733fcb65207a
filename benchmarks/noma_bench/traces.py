"""The protocol on a replayed trace: which slots a split plays, and which a trained agent may not be scored on."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from noma_envs.task import Task

NOT_INHERITED = ("channels", "channels_part")  # stored weights never lend these to the task that they are scored on


def episodes_within(config: Task, split: str, episodes: int) -> int:
    """A trace is cut into consecutive episodes, so it may have fewer than `episodes`."""
    if config.channels is None:
        return episodes
    return min(episodes, math.ceil(len(config.channels) / config.episode_length))


def reset_options(config: Task, split: str, episodes: int) -> dict[str, Any] | None:
    """What puts a batch at the split's first episodes."""
    if config.channels is None:
        return None
    return {"start_slot": np.arange(episodes) * config.episode_length}


def refuse_training_and_test(agent: str, config: Task) -> None:
    """For a job that would train and score on one config."""
    if config.channels is not None:
        raise ValueError(
            f"{agent} would be tested on the trace that it trained on: train on one, and evaluate on another"
        )


def refuse_seen_slots(path: Path, trained: dict[str, Any], config: Task) -> None:
    """`trained` describes the config that the weights in `path` were trained on."""
    if trained["channels"] is not None and config.describe()["channels"] in (None, trained["channels"]):
        raise ValueError(f"{path} was trained on replayed channels: score it on another trace, with channels=")
