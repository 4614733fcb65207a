"""Devices that contend with no scheduler."""

from noma_envs.config import TaskConfig

TASKS: dict[str, TaskConfig] = {}
