"""The agents by name, and `load`."""

import importlib
import os
from pathlib import Path
from typing import Any

from noma_envs import TASKS, checks
from noma_envs.config import TaskConfig
from noma_envs.faces.layers import playable_config

SHIPPED = Path(__file__).parent / "shipped"

# family -> name -> (module:Class inside this package, summary). Classes are imported on demand: torch is slow to load.
AGENTS: dict[str, dict[str, tuple[str, str]]] = {
    "multicell": {
        "random": ("multicell.heuristics:Random", "Random pairs"),
        "near-far": ("multicell.heuristics:NearFar", "Strong users with weak ones, by mean gain"),
        "greedy": ("multicell.heuristics:Greedy", "Each link's two highest-SINR users"),
        "matching": ("multicell.solvers:Matching", "Swap matching, then Dinkelbach power"),
        "alternating": ("multicell.solvers:Alternating", "Best pairs and best power in turn"),
        "optimum": ("multicell.solvers:Optimum", "The joint optimum of a slot, or the best known"),
        "mdrl-ul": ("multicell.mdrl_ul.learner:MdrlUl", "Sun et al.: a value network a link, and the ULNN's power"),
        "mdrl-ul-plus": ("multicell.mdrl_ul.learner:MdrlUlPlus", "MDRL-UL with its weaknesses mended"),
        "sdrl-ul": ("multicell.mdrl_ul.learner:SdrlUl", "MDRL-UL with one network for all links"),
        "dqn-ddpg": ("multicell.ddpg:DqnDdpg", "A DQN a link for pairs, DDPG for power"),
        "ddpg-ul": ("multicell.ddpg:DdpgUl", "DDPG scores pairs, an unsupervised MLP sets power"),
        "drla": ("multicell.q_learning:Drla", "One deep Q-learner over pairs and power levels"),
        "mdrla": ("multicell.q_learning:Mdrla", "Independent deep Q-learners over pairs and power levels"),
        "drla-fixed": ("multicell.q_learning:DrlaFixed", "DRLA trained afresh on each slot's channel"),
        "mdrla-fixed": ("multicell.q_learning:MdrlaFixed", "MDRLA trained afresh on each slot's channel"),
        "ppo": ("sb3.ppo:Ppo", "Stable-Baselines3's PPO, central"),
        "ippo": ("sb3.ppo:Ippo", "Stable-Baselines3's PPO, one policy shared by all links"),
        "graph": ("multicell.graph:Graph", "An equivariant network for power, with exact pairing"),
    },
    "clustering": {
        "oma": ("clustering.rules:Oma", "Everyone alone"),
        "random": ("clustering.rules:Random", "Random cluster numbers"),
        "duc": ("clustering.rules:Duc", "Grouping by gain rank, with the cluster size chosen on validation"),
        "interleave": ("clustering.rules:Interleave", "The best fixed interleaving by gain rank"),
        "local-search": ("clustering.local_search:LocalSearch", "Move and swap users until nothing gains"),
        "optimum": ("clustering.optimum:Optimum", "B-FS-UC: exact to 16 users, the best known beyond"),
        "ann-uc": ("clustering.supervised:AnnUc", "One hidden layer, regressing the optimum's cluster numbers"),
        "dnn-uc": ("clustering.supervised:DnnUc", "The same with four hidden layers"),
        "elm-uc": ("clustering.supervised:ElmUc", "The same as an extreme learning machine"),
        "s-lstm-uc": ("clustering.supervised:SLstmUc", "Kumaresan et al.: a stacked LSTM over a window of slots"),
        "graph": ("clustering.graph:Graph", "An equivariant network over users and subcarriers"),
    },
}
_SCHEDULERS = {
    "random": AGENTS["multicell"]["random"],
    "max-rate": ("scheduling.classical:MaxRate", "The one-slot sum-rate solver"),
    "round-robin": ("scheduling.classical:RoundRobin", "Users in turn, with power control"),
    "proportional-fair": ("scheduling.classical:ProportionalFair", "Rates weighted by inverse throughput"),
    "ippo": AGENTS["multicell"]["ippo"],
    "graph": ("scheduling.graph:Graph", "Learned weights for the per-slot solver"),
}
_OTHERS = {
    name: AGENTS["multicell"][name] for name in ("near-far", "greedy", "matching", "alternating", "optimum", "ppo")
}
AGENTS["fair"] = _SCHEDULERS | _OTHERS
AGENTS["traffic"] = {
    **_SCHEDULERS,
    "max-weight": ("scheduling.classical:MaxWeight", "Rates weighted by, and capped at, the backlog"),
    "delay-aware": ("scheduling.classical:DelayAware", "Max-weight with head-of-line age and mean gain"),
    **_OTHERS,
}


def canonical(name: str) -> str:
    """An agent's name as results spell it, whatever its case. Paths and `module:object` stay as they are."""
    return name.lower() if any(name.lower() in agents for agents in AGENTS.values()) else name


def find(name: str, family: str) -> Any:
    """The class of a named agent, or the object that `module:object` names."""
    if ":" not in name:
        name = name.lower()
        checks.choice(f"{family} agent", name, AGENTS[family])
        name = f"noma_agents.{AGENTS[family][name][0]}"
    module, _, attribute = name.partition(":")
    try:
        return getattr(importlib.import_module(module), attribute)
    except (ModuleNotFoundError, AttributeError) as error:
        raise ValueError(f"cannot import {name}: {error}") from error


def is_learner(kind: Any) -> bool:
    return isinstance(kind, type) and hasattr(kind, "train_round")


def is_path(source: Any, family: str) -> bool:
    """An agent's name wins over a folder of that name, which `./name` reaches."""
    if isinstance(source, str):
        return source.lower() not in AGENTS[family] and (os.path.exists(source) or bool(os.path.dirname(source)))
    return isinstance(source, os.PathLike)


def load(source: str | os.PathLike, env: Any, device: str = "cpu", kind: Any = None) -> Any:
    """An agent for `env`, which may be any face or a config. The agent keeps only the config.

    Args:
        source: An agent's name, a run folder, or a weights file. Learners come with their shipped weights.
        kind: The class, or "module:Class", of weights that your own learner trained. A file never makes us import code.
    """
    config = env if isinstance(env, TaskConfig) else playable_config(env)
    if not is_path(source, config.family):
        kind = find(str(source), config.family)
        if not is_learner(kind):
            return kind(config)

    from noma_agents import weights

    if not is_path(source, config.family):
        return weights.shipped_for(canonical(str(source)), kind, config).load(kind, config, device)
    found = weights.Weights.open(Path(source))
    return found.load(learner_of(found, config.family, kind), config, device)


def learner_of(found: Any, family: str, kind: Any = None) -> Any:
    """The class that a `Weights` belongs to."""
    if TASKS[found.task].family != family:
        raise ValueError(f"the weights in {found.path} are for {found.task}")
    if kind is None and ":" in found.agent:
        raise ValueError(
            f"the weights in {found.path} need your own class, {found.agent}: "
            f"pass kind={found.agent!r}, or --kind {found.agent}"
        )
    return kind if isinstance(kind, type) else find(kind or found.agent, family)
