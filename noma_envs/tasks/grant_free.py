"""Devices that contend with no scheduler."""

from noma_envs.config import TaskConfig
from noma_envs.grant_free.config import GrantFreeConfig

TASKS: dict[str, TaskConfig] = {"NOMA-GrantFree-v0": GrantFreeConfig()}
