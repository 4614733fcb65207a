"""Distributed power control. These batched helpers are public; `torch_model` adds the torch form."""

from noma_envs.power_control.config import PowerControlConfig
from noma_envs.power_control.model import LinkOutcome, evaluate, fp, link_gains, wmmse

__all__ = ["LinkOutcome", "PowerControlConfig", "evaluate", "fp", "link_gains", "wmmse"]
