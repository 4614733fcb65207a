"""The PettingZoo parallel face: an agent for each link or user."""

from typing import Any

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

from noma_envs import checks
from noma_envs.simulator import NeedsReset
from noma_envs.tasks import make_config
from noma_envs.faces.face import METADATA, SingleFace


class NomaParallelEnv(SingleFace, ParallelEnv):
    """What `noma_envs.parallel_env` returns. `max_cycles` is PettingZoo's name for `episode_length`."""

    metadata = {**METADATA, "is_parallelizable": True}

    def __init__(
        self, task: str, render_mode: str | None = None, max_cycles: int | None = None, **keywords: Any
    ) -> None:
        if max_cycles is not None and keywords.setdefault("episode_length", max_cycles) != max_cycles:
            raise ValueError("max_cycles and episode_length are the same setting: give one")
        config = make_config(task, **keywords)
        team = config.team
        self._open(task, config, 1, render_mode)
        self.metadata["name"] = task
        self.possible_agents = [f"agent_{index}" for index in range(team.size)]
        self.agents: list[str] = []
        self._nobody = dict.fromkeys(self.possible_agents, False)
        self.observation_spaces = dict.fromkeys(self.possible_agents, team.observation_space())
        self.action_spaces = {agent: team.action_space() for agent in self.possible_agents}
        self.state_space = config.observation_space()

    @property
    def max_cycles(self) -> int:
        return self.simulator.episode_length

    @max_cycles.setter
    def max_cycles(self, slots: int) -> None:
        self.simulator.episode_length = checks.integer("max_cycles", slots, 1, 2**62)

    def observation_space(self, agent: str) -> spaces.Space:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Space:
        return self.action_spaces[agent]

    def agent_places(self) -> dict[str, tuple[int, int]]:
        """Each agent's (cell, subchannel), or (0, user) in the clustering tasks."""
        return dict(zip(self.possible_agents, self.config.team.places(), strict=True))

    def agents_by_cell(self) -> dict[str, list[str]]:
        groups: dict[str, list[str]] = {}
        for agent, (cell, _) in self.agent_places().items():
            groups.setdefault(f"cell_{cell}", []).append(agent)
        return groups

    def state(self) -> np.ndarray:
        """The Gymnasium face's observation."""
        if not self.simulator.started:
            raise NeedsReset("call reset() before state()")
        return self.simulator.observe()[0]

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[dict, dict]:
        simulator = self.simulator
        if seed is None and not simulator.started:
            seed = int(np.random.default_rng().integers(2**63))
        simulator.reset([seed], simulator.everyone, options)
        self.agents = self.possible_agents.copy()
        return self._report()

    def step(self, actions: dict[str, Any]) -> tuple[dict, dict, dict, dict, dict]:
        simulator, agents = self.simulator, self.agents
        if not agents:
            raise NeedsReset("no episode is running: call reset() before step()")
        rewards, info, ended = simulator.step(self.joint_action(actions), (), simulator.everyone)
        observations, infos = self._report()
        if "agent_rewards" in info:
            earned = dict(zip(agents, info["agent_rewards"][0].tolist()))
        else:
            earned = dict.fromkeys(self._nobody, rewards.item())
        terminations, truncations = self._nobody.copy(), self._nobody.copy()
        if ended.item():
            (terminations if simulator.config.terminates else truncations).update(dict.fromkeys(agents, True))
            self.agents = []
        return observations, earned, terminations, truncations, infos

    def joint_action(self, actions: dict[str, Any]) -> Any:
        """The Gymnasium face's action that the agents' `actions` add up to."""
        if not isinstance(actions, dict):
            raise TypeError(f"actions must be a dict with an entry for each agent, not {type(actions).__name__}")
        stacked: Any = list(actions.values())
        if list(actions) != self.possible_agents:
            if odd := sorted(map(str, actions.keys() ^ self._nobody.keys())):
                raise ValueError(f"actions must have one entry for each agent: {', '.join(odd)} missing or unknown")
            stacked = [actions[agent] for agent in self.possible_agents]
        if isinstance(stacked[0], dict):
            if not all(isinstance(one, dict) and one.keys() == stacked[0].keys() for one in stacked):
                raise ValueError("every agent's action must be a dict with the same keys")
            stacked = {key: [one[key] for one in stacked] for key in stacked[0]}
        return self.simulator.config.team.join(stacked, ())

    def _report(self) -> tuple[dict, dict]:
        simulator, agents = self.simulator, self.possible_agents
        team = simulator.config.team
        if self.render_mode == "human":
            self.render()
        views = np.empty((1, team.size, team.view_size), np.float32)
        team.fill(simulator.observe(), views)
        return dict(zip(agents, views[0])), team.infos(agents, simulator.last_info)
