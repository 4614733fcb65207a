"""The rewards that agents may learn from in place of the team's. Scores always use the team's."""

from typing import Any, Protocol

import numpy as np

from noma_envs import checks
from noma_envs.part import Info, Slot, State
from noma_envs.task import Task

KEYS = ("team_reward", "agent_rewards")


class Player(Protocol):
    """A simulator, as far as it can tell what another plan would have earned."""

    threads: int

    def settle(self, slot: Slot, states: list[State]) -> list[State]: ...

    def outlook(self, states: list[State]) -> Any: ...


def blank_info(config: Task, batch: int) -> Info:
    if config.reward == "team":
        return {}
    if config.reward == "over_greedy":
        return {"team_reward": np.zeros(batch)}
    return {"team_reward": np.zeros(batch), "agent_rewards": np.zeros((batch, config.agent_count))}


def shape(
    config: Task, player: Player, opening: Slot, played: Slot, states: list[State], next_states: list[State]
) -> np.ndarray:
    """The central agent's rewards `[B]`. The played slot's `info` gains the team's, and each agent's.

    Args:
        opening: The slot before it had a plan.
        states: The parts' states before it was played, and `next_states` after.
    """
    rewards, info, agents = played.reward, played.info, config.agent_count
    info["team_reward"] = rewards.copy()
    if config.reward == "over_greedy":
        opening.imagined = True
        config.plan(opening, config.greedy_choice(opening), player.threads)
        player.settle(opening, states)
        return rewards - opening.reward
    if config.reward == "cell":
        info["agent_rewards"] = played.cell_rewards.repeat(agents // config.cells, axis=1)
    elif config.reward == "difference" and (differences := config.differences(played)) is not None:
        info["agent_rewards"] = differences
    elif config.reward == "difference":
        info["agent_rewards"], outlook = np.empty((played.batch, agents)), player.outlook(next_states)
        for agent in range(agents):
            without = played.copy()
            without.done, without.imagined = opening.done, True
            config.silence(without, agent)
            foregone = outlook - player.outlook(player.settle(without, states))
            info["agent_rewards"][:, agent] = rewards - without.reward + foregone
    else:
        given = config.reward({key: value.copy() for key, value in info.items()}, config)
        shape = (played.batch, agents) if np.ndim(given) == 2 else (played.batch,)
        own = checks.array("the reward function's result", given, shape, np.float64)
        if not np.isfinite(own).all():
            raise ValueError("the reward function gave a NaN or an infinity")
        info["agent_rewards"] = own if own.ndim == 2 else own[:, None].repeat(agents, axis=1)
        return rewards if own.ndim == 2 else own
    return rewards
