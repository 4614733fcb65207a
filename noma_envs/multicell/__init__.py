"""The multi-cell tasks. These batched helpers are public; `noma_envs.multicell.torch_model` adds the torch form."""

from noma_envs.allocation.allocators import dinkelbach, equal
from noma_envs.multicell.climbing import fp, wmmse
from noma_envs.multicell.config import MultiCellConfig
from noma_envs.multicell.model import (
    Outcome,
    encode_action,
    encode_plan,
    evaluate,
    evaluate_plan,
    gains_from_observation,
    pair_users,
    repair,
)

__all__ = [
    "MultiCellConfig",
    "Outcome",
    "dinkelbach",
    "encode_action",
    "encode_plan",
    "equal",
    "evaluate",
    "evaluate_plan",
    "fp",
    "gains_from_observation",
    "pair_users",
    "repair",
    "wmmse",
]
