"""Score a policy, and find the anchors that it is measured against."""

from typing import Any

import numpy as np
from filelock import FileLock

from noma_agents.storage import cache_folder, digest, write_atomically
from noma_bench import protocol
from noma_bench.entries import resolve
from noma_bench.results import Result, committed
from noma_envs import checks, make_config

# The agents that score 100 and, where a reward's zero means nothing, 0. Fair and Traffic have no computable optimum.
ANCHORS = {
    "multicell": ("optimum",),
    "clustering": ("optimum",),
    "fair": ("proportional-fair", "random"),
    "traffic": ("delay-aware", "random"),
}


def anchor_names(task: str) -> tuple[str, ...]:
    return ANCHORS[make_config(task).family]


def evaluate(
    source: Any,
    task: str | None = None,
    *,
    name: str | None = None,
    episodes: int | None = None,
    on: str = "test",
    per_agent: bool = False,
    group: str | None = None,
    kind: Any = None,
    **keywords: Any,
) -> Result:
    """Play a policy on the protocol's episodes.

    Args:
        source: An agent's name, a run folder, an SB3 model or its `.zip`, `module:object`, an object with `predict`,
            or a class that makes one from a config.
        task: By default a run's own, or `NOMA-MultiCell-v0`.
        on: The "test" episodes, or "validation" while you tune.
        per_agent: `predict` takes PettingZoo agents' views. An SB3 model's spaces say so by themselves.
        group: "model", if the policy searches or uses a solver at test time.
        kind: The class of a run that your own learner trained.
        keywords: The task's. With `power="agent"` the policy chooses the power too.
    """
    checks.choice("group", group, (None, "learned", "rule", "model"))
    entry = resolve(source, task, keywords, per_agent, kind)
    result = protocol.score(
        entry.policy, entry.task, entry.config, name or entry.name, on, episodes, group=group, **entry.record
    )
    if any(_unstorable(getattr(entry.config, key)) for key in result.problem):
        anchors_for(result, entry.config)  # now, because the result keeps only a digest or a name
    return result


def anchors_for(result: Result, config: Any = None) -> list[Result]:
    """The anchors on a result's own episodes: committed, or computed once and cached."""
    return [_anchor(name, result, config) for name in anchor_names(result.task)]


def _unstorable(value: Any) -> bool:
    return callable(value) or isinstance(value, np.ndarray)


def _anchor(name: str, result: Result, config: Any) -> Result:
    count = len(result.rewards)
    for known in committed(result.task, result.problem):
        if known.name == name and known.same_problem(result) and len(known.rewards) >= count:
            return known.first(count)
    path = cache_folder("anchors") / f"{digest([name, result.task, result.problem, result.split, count])}.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_suffix(".lock")):
        # A user's traffic function is known by its name only, and may have been edited since.
        if not path.exists() or callable(getattr(config, "traffic", None)):
            if config is None and (result.problem["channels"] or result.problem.get("traffic")):
                raise ValueError(
                    f"{result.name} was scored on its own channels or traffic: score it again to get its anchors"
                )
            keywords = result.problem if config is None else {key: getattr(config, key) for key in result.problem}
            entry = resolve(name, result.task, keywords)
            write_atomically(
                path, protocol.score(entry.policy, entry.task, entry.config, name, result.split, count).encode()
            )
    return Result.load(path)
