"""The tasks with a minimum rate."""

from noma_envs.config import TaskConfig

TASKS: dict[str, TaskConfig] = {}
