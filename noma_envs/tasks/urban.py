"""A city network."""

from noma_envs.config import TaskConfig

TASKS: dict[str, TaskConfig] = {}
