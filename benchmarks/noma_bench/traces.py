"""The protocol on a replayed trace: which slots a split plays, and which a trained agent may not be scored on."""

import dataclasses
import math
import threading
from pathlib import Path
from typing import Any

import numpy as np

from noma_agents.episodes import split_slots, starts_at
from noma_envs.channel.replay import part_slots
from noma_envs.channel.terrain import MODEL_ONLY
from noma_envs.channel.traces import Trace
from noma_envs.settings import Keywords
from noma_envs.task import Task

_LEAST_MAPPED_BYTES = 2**24
_WRITING = threading.Lock()


def inheritable(trained: Keywords, keywords: Keywords) -> dict[str, Any]:
    """What stored weights lend to the task that they are scored on: not their trace, nor a model that one replaces."""
    dropped = ("channels", "channels_part", *(() if keywords.get("channels") is None else MODEL_ONLY))
    return {key: value for key, value in trained.items() if key not in dropped}


def with_trace_of(config: Task, keywords: Keywords) -> dict[str, Any]:
    """The keywords that `config` was made from, with the trace that it has loaded in place of their array."""
    return {key: config.keywords[key] if key == "channels" else value for key, value in keywords.items()}


def episodes_within(config: Task, split: str, episodes: int) -> int:
    """A split's slots are cut into consecutive episodes, so there may be fewer than `episodes`."""
    if config.channels is None:
        return episodes
    return min(episodes, math.ceil(len(split_slots(config, split)) / config.episode_length))


def reset_options(config: Task, split: str, episodes: int) -> dict[str, Any] | None:
    """What puts a batch at the split's first episodes."""
    return starts_at(config, np.arange(episodes) * config.episode_length, split)


def refuse_seen_slots(agent: str | Path, trained: Keywords, config: Task) -> None:
    """`trained` describes the config that the agent trains and validates on, and `config` is that of its test."""
    if trained["channels"] is None:
        return
    if config.channels is None:
        raise ValueError(
            f"{agent} is trained on replayed channels: score it on another trace, or on another channels_part of the "
            "same, with channels="
        )
    trace, played, part = config.replay.channels, config.replay.slots, trained["channels_part"]
    seen = part_slots(part, len(trace.gains))
    both = range(max(seen.start, played.start), min(seen.stop, played.stop))
    if trace.identity == trained["channels"] and both:
        advice = f"on a channels_part outside {tuple(part)}" if part else "train on a channels_part such as (0, 0.8)"
        raise ValueError(
            f"{agent} would be tested on slots {both[0]} to {both[-1]}, which are among its training slots: score it "
            f"on another trace, or {advice}"
        )


def pickled_by_file(folder: Path, trace: Trace) -> Any:
    """A reducer for workers on this machine. They all map one file in `folder`, and get no copy with each job."""
    if trace.gains.nbytes < _LEAST_MAPPED_BYTES:
        return trace.__reduce_ex__(4)
    path = folder / f"{trace.identity.partition(':')[2]}.npy"
    with _WRITING:
        if not path.exists():
            np.save(unfinished := folder / "unfinished.npy", trace.gains)
            unfinished.rename(path)
    return _mapped, (dataclasses.replace(trace, gains=trace.gains[:0]), trace.gains.shape, path)


def _mapped(empty: Trace, shape: tuple[int, ...], path: Path) -> Trace:
    return dataclasses.replace(empty, gains=np.asarray(np.load(path, mmap_mode="r")).reshape(shape))
