"""The multi-cell downlink. These batched helpers are public; `noma_envs.multicell.torch_model` adds the torch form."""

from noma_envs.multicell.allocators import dinkelbach, equal
from noma_envs.multicell.config import MultiCellConfig
from noma_envs.multicell.model import Outcome, encode_action, evaluate, gains_from_observation, pair_users, repair

__all__ = [
    "MultiCellConfig",
    "Outcome",
    "dinkelbach",
    "encode_action",
    "equal",
    "evaluate",
    "gains_from_observation",
    "pair_users",
    "repair",
]
