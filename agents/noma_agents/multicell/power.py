"""From a network's outputs to watts."""

import torch
from torch import Tensor, nn

from noma_envs.multicell import MultiCellConfig


def within_budget(power_w: Tensor, budget_w: float) -> Tensor:
    """Scale down, in proportion, each cell of `power_w[..., M, N]` that is over its budget."""
    return power_w * (budget_w / power_w.sum(-1, keepdim=True).clamp(min=budget_w))


class PowerScale(nn.Module):
    """Outputs `[..., M, N]` are nepers above a typical power. That is kept with the weights, so that they keep their
    meaning under another budget."""

    typical_w: Tensor

    def __init__(self, config: MultiCellConfig) -> None:
        super().__init__()
        self.register_buffer("typical_w", torch.tensor(config.typical_w))
        self.budget_w = config.max_power_w

    def forward(self, nepers: Tensor) -> Tensor:
        return within_budget(self.typical_w * nepers.clamp(-30, 10).exp(), self.budget_w)
