"""The PettingZoo parallel face: an agent for each link or user."""

from typing import Any

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

from noma_envs.config import TaskConfig
from noma_envs.faces.face import METADATA, SingleFace
from noma_envs.faces.team_face import TeamFace, with_max_cycles
from noma_envs.simulator import NeedsReset


class NomaParallelEnv(SingleFace, TeamFace, ParallelEnv):
    """What `noma_envs.parallel_env` returns. `max_cycles` is PettingZoo's name for `episode_length`."""

    metadata = {**METADATA, "is_parallelizable": True}

    def __init__(
        self,
        task: str | TaskConfig,
        render_mode: str | None = None,
        max_cycles: int | None = None,
        max_episode_steps: int | None = None,
        **keywords: Any,
    ) -> None:
        self._open(task, with_max_cycles(keywords, max_cycles), render_mode, max_episode_steps)
        self._name_agents()
        team = self.config.team
        self.metadata["name"] = self.task
        self.agents: list[str] = []
        self._views_shape = 1, team.size, team.view_size
        self._nobody = dict.fromkeys(self.possible_agents, False)
        self.observation_spaces = dict.fromkeys(self.possible_agents, team.observation_space())
        self.action_spaces = {agent: team.action_space() for agent in self.possible_agents}

    def observation_space(self, agent: str) -> spaces.Space:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Space:
        return self.action_spaces[agent]

    def state(self) -> np.ndarray:
        """The Gymnasium face's observation."""
        if not self.simulator.started:
            raise NeedsReset("call reset() before state()")
        return self.simulator.observe()[0]

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[dict, dict]:
        self._begin(seed, self.simulator.everyone, options)
        self.agents = self.possible_agents.copy()
        if self.render_mode == "human":
            self.render()
        infos = self.config.team.infos(self.agents, self.simulator.last_info, self.simulator.channel.roster)
        return dict(zip(self.agents, self._views()[0])), infos

    def step(self, actions: dict[str, Any]) -> tuple[dict, dict, dict, dict, dict]:
        simulator, agents = self.simulator, self.agents
        if not agents:
            raise NeedsReset("no episode is running: call reset() before step()")
        state, reward, ended = simulator.step_quietly(self.joint_action(actions))
        if self.render_mode == "human":
            self.render()
        team, info = simulator.config.team, simulator.last_info
        views = np.empty(self._views_shape, np.float32)
        team.fill(state, views)
        observations, infos = dict(zip(agents, views[0])), team.infos(agents, info, simulator.channel.roster)
        if "agent_rewards" in info:
            earned = dict(zip(agents, info["agent_rewards"][0].tolist()))
        else:
            earned = dict.fromkeys(self._nobody, reward)
        terminations, truncations = self._nobody.copy(), self._nobody.copy()
        if ended or self.max_episode_steps:
            terminated, truncated = map(np.ndarray.item, self._endings(np.array([ended])))
            if terminated or truncated:
                terminations, truncations = dict.fromkeys(agents, terminated), dict.fromkeys(agents, truncated)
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
