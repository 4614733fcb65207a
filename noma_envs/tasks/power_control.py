"""Distributed power control."""

from noma_envs.config import TaskConfig

TASKS: dict[str, TaskConfig] = {}
