"""Score a policy, and find the reference that it is measured against."""

from typing import Any

from filelock import FileLock

from noma_agents.storage import cache_folder, digest, write_atomically
from noma_bench import protocol
from noma_bench.entries import resolve
from noma_bench.results import Result, committed
from noma_envs import checks

REFERENCE = "optimum"


def evaluate(
    source: Any,
    task: str | None = None,
    *,
    name: str | None = None,
    episodes: int = protocol.TEST_EPISODES,
    split: str = "test",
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
        per_agent: `predict` takes PettingZoo agents' views. An SB3 model's spaces say so by themselves.
        group: "model", if the policy searches or uses a solver at test time.
        kind: The class of a run that your own learner trained.
        keywords: The task's. With `power="agent"` the policy chooses the power too.
    """
    checks.choice("group", group, (None, "learned", "rule", "model"))
    entry = resolve(source, task, keywords, per_agent, kind)
    result = protocol.score(
        entry.policy, entry.task, entry.config, name or entry.name, split, episodes, group=group, **entry.record
    )
    if entry.config.channels is not None and (source, entry.config.describe().get("power", "agent")) != (
        REFERENCE,
        "agent",
    ):
        reference_for(result, entry.config.channels)  # a result keeps only the trace's digest
    return result


def reference_for(result: Result, channels: Any = None) -> Result:
    """The reference on a result's own episodes: committed, or computed once and cached."""
    count = len(result.rewards)
    for known in committed(result.task, result.problem):
        if known.name == REFERENCE and known.same_problem(result) and len(known.rewards) >= count:
            return known.first(count)
    path = cache_folder("references") / f"{digest([result.task, result.problem, result.split, count])}.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_suffix(".lock")):
        if not path.exists():
            if result.problem["channels"] is not None and channels is None:
                raise ValueError(f"{result.name} was scored on replayed channels: score it again to get its reference")
            keywords = result.problem | {"channels": channels}
            write_atomically(
                path, evaluate(REFERENCE, result.task, episodes=count, split=result.split, **keywords).encode()
            )
    return Result.load(path)
