"""The MDRLNN (section 4.3): each link's value for each pair."""

import numpy as np
import torch
from torch import Tensor, nn

from noma_agents.multicell.mdrl_ul.settings import MdrlUlSettings
from noma_agents.networks import StackedMLP, mlp
from noma_envs.multicell import MultiCellConfig


def normalise(observations: Tensor) -> Tensor:
    """Eq. 9: the z-score of -log gain over a snapshot. An observation is affine in log gain, so it serves as well."""
    spread, mean = torch.std_mean(observations, dim=-1, correction=0, keepdim=True)
    return (mean - observations) / spread.clamp(min=1e-6)


class MDRLNN(nn.Module):
    def __init__(self, config: MultiCellConfig, settings: MdrlUlSettings) -> None:
        super().__init__()
        self.shape = (*config.pairs.shape, int(config.pairs.counts.max()))
        self.team = config.team if settings.own_view else None
        links, hidden = config.cells * config.subchannels, [settings.pair_width] * 3
        self.values: nn.Module
        if self.team is not None:
            self.values = mlp([self.team.view_size, *hidden, self.shape[2]])
        elif settings.single_agent:
            self.values = mlp([config.observation_size, *hidden, links * self.shape[2]])
        else:
            self.values = StackedMLP(links, [config.observation_size, *hidden, self.shape[2]])

    def forward(self, observations: np.ndarray) -> Tensor:
        """Values `[B, M, N, pairs]`."""
        device = next(self.parameters()).device
        if self.team is None:
            inputs = normalise(torch.as_tensor(observations, device=device))
        else:
            inputs = torch.as_tensor(self.team.views(observations), device=device)
        return self.values(inputs).reshape(-1, *self.shape)
