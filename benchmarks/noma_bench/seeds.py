"""Which results may be averaged as the seeds of one method."""

import dataclasses
import re
from typing import Any

from noma_bench.results import Result


def distinct_seeds(results: list[Result]) -> list[Result]:
    """The results of one name, each once. Refuses those that differ in more than their seed."""
    kept: list[Result] = []
    for result in results:
        if not any(_untimed(result) == _untimed(earlier) for earlier in kept):
            kept.append(result)
    for index, result in enumerate(kept):
        for earlier in kept[:index]:
            if clash := _clash(earlier, result):
                raise ValueError(
                    f"the results named {result.name} are not distinct seeds of one method: {clash}. "
                    "Give them different names, or keep one"
                )
    return kept


def _clash(one: Result, two: Result) -> str:
    first, second = _method(one), _method(two)
    if other := [key for key in first | second if first.get(key) != second.get(key)]:
        return f"they differ in {', '.join(other)}"
    seeded = one.seed is not None and two.seed is not None
    if seeded and one.seed == two.seed:
        return f"two have the seed {one.seed}"
    # A script's loop over seeds changes the globals that its policy names, so known seeds excuse all but a learner.
    if one.code and two.code and one.code != two.code and (one.training or not seeded):
        name = one.code.partition("#")[0]
        if name == two.code.partition("#")[0]:
            return f"{name}, or what it refers to, changed between them (to mark seeds, pass `seed=` to `evaluate`)"
    if not seeded and (source := _source(one)) and source == _source(two):
        return f"{source} was scored twice, with different outcomes"
    return ""


def _method(result: Result) -> dict[str, Any]:
    settings = _without_seeds(result.training["settings"]) if result.training else {}
    return {
        **result.interface,
        **{f"the setting {key}": value for key, value in settings.items()},
        "group": result.group,
        "what they see": (result.sees, result.messages),
        "what helps them": result.helped_by,
        "whether they sample": result.sampled,
        "the keywords that they were made for": result.caveat,
    }


def _without_seeds(settings: Any) -> Any:
    if isinstance(settings, list | tuple):
        return list(map(_without_seeds, settings))
    if not isinstance(settings, dict):
        return settings
    seed = re.compile(r"(.*[\W_])?(seed|random_state)", re.IGNORECASE)
    return {key: _without_seeds(value) for key, value in settings.items() if not seed.fullmatch(str(key))}


def _source(result: Result) -> str | None:
    """Format 1 has no source, but a `module:object` or a `.zip` was by default its result's name."""
    return result.source or (result.name if ":" in result.name or result.name.endswith(".zip") else None)


def _untimed(result: Result) -> Result:
    return dataclasses.replace(result, decision_s=0.0, versions={}, anchors=(), beside=())
