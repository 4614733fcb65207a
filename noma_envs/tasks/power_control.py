"""Distributed power control."""

from noma_envs.config import TaskConfig
from noma_envs.power_control.config import PowerControlConfig

TASKS: dict[str, TaskConfig] = {"NOMA-PowerControl-v0": PowerControlConfig()}
