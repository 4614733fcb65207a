"""From a network's outputs to watts."""

import numpy as np
import torch
from torch import Tensor, nn

from noma_envs.multicell import MultiCellConfig

_DINKELBACH_ROUNDS = 5


def within_budget(power_w: Tensor, budget_w: Tensor | float) -> Tensor:
    """Scale down, in proportion, each cell of `power_w[..., M, N]` that is over its budget: one, or `[M, 1]`."""
    return power_w * (budget_w / power_w.sum(-1, keepdim=True).clamp(min=budget_w))


def watts(nepers: Tensor, unit_w: Tensor, budget_w: Tensor | float) -> Tensor:
    """Link powers `[..., M, N]` from their natural logarithms in units of `unit_w`, kept within each cell's budget."""
    return within_budget(unit_w * nepers.clamp(-30, 10).exp(), budget_w)


def water_level_w(gains: np.ndarray, config: MultiCellConfig) -> np.ndarray:
    """`[B]` watts: the power that a strong link deserves in each slot of `gains[B, M, N, K]`.

    It is the water level that would maximise the objective if each link served its best user and met no interference
    (Zappone and Jorswieck, Found. Trends Commun. Inf. Theory 11(3-4), 2015), but at most a link's share of the largest
    budget.
    """
    level_w = np.full((len(gains), 1), config.most_power_w / config.subchannels)
    if config.objective == "energy_efficiency":
        direct = gains[:, config.pairs.home, :, np.arange(config.total_users)]  # [K, B, N]
        best = np.maximum.reduceat(direct, config.pairs.first_user[:-1], dtype=np.float64).swapaxes(0, 1)
        snr_per_w = best.reshape(len(gains), -1) / config.noise_w + 1e-30
        idle_w = config.cells * config.circuit_power_w * config.amplifier_efficiency
        power_w, most_w = np.full(snr_per_w.shape, config.typical_w), level_w
        for _ in range(_DINKELBACH_ROUNDS):
            nats = np.log1p(snr_per_w * power_w).sum(1, keepdims=True)
            level_w = (idle_w + power_w.sum(1, keepdims=True)) / (nats + 1e-60)
            power_w = np.maximum(level_w - 1 / snr_per_w, 0)
        level_w = np.minimum(level_w, most_w)
    return level_w[:, 0].astype(np.float32)


class PowerScale(nn.Module):
    """Outputs `[..., M, N]` are nepers above a typical power. That is kept with the weights, so that they keep their
    meaning under another budget."""

    typical_w: Tensor

    def __init__(self, config: MultiCellConfig) -> None:
        super().__init__()
        self.register_buffer("typical_w", torch.tensor(config.typical_w))
        self.budget_w = config.most_power_w

    def forward(self, nepers: Tensor) -> Tensor:
        return watts(nepers, self.typical_w, self.budget_w)
