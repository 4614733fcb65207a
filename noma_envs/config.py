"""A task's config, as the faces, the agents and users meet it."""

from noma_envs.simulator import Simulator
from noma_envs.task import Task


class TaskConfig(Task):
    """A task that builds its simulator."""

    def simulator(self, batch: int, threads: int = 1) -> Simulator:
        return Simulator(self, batch, threads)
