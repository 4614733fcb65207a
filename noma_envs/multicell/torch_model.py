"""The model as a differentiable torch function, on any device. It runs the kernels' own link formulas."""

import math

import torch

from noma_envs.multicell.config import MultiCellConfig
from noma_envs.multicell.model import Outcome
from noma_envs.multicell.slot import reward
from noma_envs.radio.link import pair_sinrs


def evaluate(gains: torch.Tensor, pairs: torch.Tensor, power_w: torch.Tensor, config: MultiCellConfig) -> Outcome:
    """Rates and reward of `gains[B, M, N, K]`, `pairs[B, M, N]` and `power_w[B, M, N]`, with gradients.

    Pairs are not repaired, and the budget is the caller's to keep.
    """
    links = (len(gains), *config.pairs.shape)
    if gains.shape[1:] != config.gain_shape or pairs.shape != links or power_w.shape != links:
        raise ValueError(
            f"gains, pairs and power_w must have the shapes [B, {config.gain_shape}], {links} and {links}, "
            f"not {tuple(gains.shape)}, {tuple(pairs.shape)} and {tuple(power_w.shape)}"
        )
    device = gains.device
    if ((pairs < 0) | (pairs >= torch.as_tensor(config.pairs.counts, device=device)[:, None])).any():
        raise ValueError(f"a pair index is out of range: the cells have {config.pairs.counts.tolist()} pairs")
    noise_w, subchannel_hz, _, idle_w, bill_per_w = config.constants[:5]
    cells = torch.arange(config.cells, device=device)
    users = torch.as_tensor(config.pairs.users, device=device)[cells[:, None], pairs]  # [B, M, N, 2]
    at_home = (torch.as_tensor(config.pairs.home, device=device) == cells[:, None])[:, None]  # [M, 1, K]
    heard = gains / noise_w
    psi = (heard * at_home).sum(1) / (1 + (heard * ~at_home * power_w[..., None]).sum(1))  # [B, N, K], Eq. 3
    paired = psi[:, None].expand(*links, -1).gather(3, users)
    sinrs = torch.stack(pair_sinrs(paired[..., 0], paired[..., 1], power_w, 1.0, 1.0, config.link), dim=3)
    rates_bps = torch.log1p(sinrs) * (subchannel_hz / math.log(2))
    user_rates_bps = rates_bps.new_zeros(len(gains), config.total_users)
    user_rates_bps = user_rates_bps.scatter_add(1, users.flatten(1), rates_bps.flatten(1))
    sum_rate_bps = rates_bps.sum((1, 2, 3))
    rewards = reward(sum_rate_bps, power_w.sum((1, 2)), idle_w, bill_per_w)
    return Outcome(
        user_rates_bps, sum_rate_bps, rewards - config.min_rate_penalty * (user_rates_bps < config.min_rate_bps).sum(1)
    )
