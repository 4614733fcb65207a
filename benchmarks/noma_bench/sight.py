"""What a policy sees and what helps it at test time, from how it is played and not from what it claims."""

from typing import Any

from noma_agents.agent import Agent
from noma_agents.decentralised import Decentralised
from noma_agents.translated import Translated
from noma_envs.config import TaskConfig

HELP = ("nothing", "an allocator", "a solver")  # rising

# Formats 1 and 2 stored whatever a policy said of `acts`. These said "per agent", and got the central observation.
_CLAIMED_PER_AGENT = ("random", "greedy", "oma", "mdrl-ul", "mdrl-ul-plus", "mdrla", "mdrla-fixed", "dqn-ddpg")


def sight_of(policy: Any) -> dict[str, str]:
    """The fields `acts`, `sees` and `messages` of its result."""
    if not isinstance(policy, Decentralised):
        return {"acts": "central", "sees": "global", "messages": ""}
    sees = _view(policy.config.keywords.get("observation"))
    if policy.messages and sees == "local":
        sees = "neighbours"
    return {"acts": "per agent", "sees": sees, "messages": policy.messages}


def help_of(group: str, declared: str = "nothing") -> str:
    """A policy may own up to more help than its group shows, but not to less."""
    shown = "a solver" if group == "model" else "an allocator" if group.startswith("allocator") else "nothing"
    if declared not in HELP:
        raise ValueError(f"helped_by must be {' or '.join(map(repr, HELP))}, not {declared!r}")
    return max(shown, declared, key=HELP.index)


def leaves_places(policy: Any, config: TaskConfig) -> bool:
    """Whether it names each place's user by itself, and so can name one twice. Our other agents choose whole groups."""
    if config.keywords.get("action_format") not in ("factored", "watts"):
        return False
    if isinstance(policy, Translated):
        return leaves_places(policy.inner, policy.own)
    ours = isinstance(policy, Agent) and type(policy).__module__.startswith("noma_agents.")
    return not ours or isinstance(policy, Decentralised) or "action_format" in getattr(policy, "keeps", ())


def inferred(stored: dict[str, Any]) -> dict[str, str]:
    """`acts`, `sees` and `helped_by` for a result of format 1 or 2. Of the learners that `noma train` trains, which
    record their number of parameters, only `ippo` was given views."""
    training = stored.get("training") or {}
    central_learner = "parameters" in training and "gae_lambda" not in training["settings"]
    views = stored["acts"] == "per agent" and stored["name"] not in _CLAIMED_PER_AGENT and not central_learner
    return {
        "acts": "per agent" if views else "central",
        "sees": _view(stored["interface"].get("observation")) if views else "global",
        "helped_by": help_of(stored["group"]),
    }


def _view(observation: Any) -> str:
    """A user's function makes its views from the central observation, and Clustering's views hold all of it."""
    return observation if observation in ("local", "neighbours") else "global"
