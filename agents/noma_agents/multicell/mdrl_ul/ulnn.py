"""The ULNN (section 5.2): link powers from the joint action and the gains."""

import math

import torch
from torch import Tensor, nn

from noma_agents.multicell.mdrl_ul.mdrlnn import normalise
from noma_agents.multicell.mdrl_ul.settings import MdrlUlSettings
from noma_agents.multicell.power import within_budget
from noma_envs.multicell import MultiCellConfig


def positional_encoding(positions: int, width: int) -> Tensor:
    """Eq. 15."""
    angles = torch.arange(positions)[:, None] / 10000 ** (torch.arange(0, width, 2) / width)
    return torch.stack([angles.sin(), angles.cos()], dim=2).flatten(1)


class Encoder(nn.Module):
    """Eqs. 15 to 18: a linear projection of each link's token, its position, and layers of attention."""

    position: Tensor

    def __init__(self, features: int, links: int, settings: MdrlUlSettings) -> None:
        super().__init__()
        width = settings.power_width
        self.project = nn.Linear(features, width)
        self.register_buffer("position", positional_encoding(links, width), persistent=False)
        self.layers = nn.Sequential(
            *(
                nn.TransformerEncoderLayer(width, settings.power_heads, 2 * width, dropout=0.0, batch_first=True)
                for _ in range(settings.power_layers)
            )
        )

    def forward(self, tokens: Tensor) -> Tensor:
        return self.layers(self.project(tokens) + self.position)


def _dense(inputs: int, outputs: int, activation: nn.Module) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, outputs), nn.BatchNorm1d(outputs), activation)


class PowerNetwork(nn.Module):
    """Watts `[B, C, M, N]` from observations `[B, size]` and C joint actions `[B, C, M, N]` for each.

    Outputs are shares of the budget that the network was trained with, so weights keep their meaning under another.
    """

    trained_budget_w: Tensor

    def __init__(self, config: MultiCellConfig) -> None:
        super().__init__()
        self.register_buffer("trained_budget_w", torch.tensor(config.most_power_w))
        self.budget_w = config.most_power_w

    def shares(self, observations: Tensor, pairs: Tensor) -> Tensor:
        raise NotImplementedError

    def forward(self, observations: Tensor, pairs: Tensor) -> Tensor:
        return within_budget(self.shares(observations, pairs) * self.trained_budget_w, self.budget_w)

    @staticmethod
    def start_logit(config: MultiCellConfig, links: int) -> float:
        """The paper does not say how its output starts. Half the budget is tens of thousands of steps too high, so
        ours starts at `config.typical_w` a link."""
        share = min(links * config.typical_w / config.most_power_w, 0.9)
        return math.log(share / (1 - share))


class ULNN(PowerNetwork):
    def __init__(self, config: MultiCellConfig, settings: MdrlUlSettings) -> None:
        super().__init__(config)
        links, hidden = config.cells * config.subchannels, config.subchannels * config.total_users
        self.encoder = Encoder(1, links, settings)
        self.from_gains = _dense(config.observation_size, hidden, nn.ReLU())  # Eq. 19
        self.from_actions = _dense(links * settings.power_width, hidden, nn.ReLU())
        cell_output = _dense(links, config.cells, nn.Sigmoid())
        self.cell_branch = nn.Sequential(_dense(hidden, links, nn.ReLU()), cell_output)  # Eq. 20
        self.link_branch = nn.Sequential(_dense(hidden, links, nn.ReLU()), _dense(links, links, nn.Sigmoid()))  # Eq. 23
        cell_output[1].get_parameter("bias").data.fill_(self.start_logit(config, config.subchannels))

    def shares(self, observations: Tensor, pairs: Tensor) -> Tensor:
        batch, candidates, cells, subchannels = pairs.shape
        encoded = self.encoder(pairs.reshape(-1, cells * subchannels, 1).float())
        from_gains = self.from_gains(normalise(observations)).repeat_interleave(candidates, dim=0)
        hidden = from_gains + self.from_actions(encoded.flatten(1))
        links = self.link_branch(hidden).view(pairs.shape) + 1e-12
        cell_shares = self.cell_branch(hidden).view(batch, candidates, cells, 1)  # Eq. 22
        return cell_shares * links / links.sum(-1, keepdim=True)  # Eq. 25


class GainAttention(PowerNetwork):
    """The same encoder over tokens that hold what matters to a link's power: the gains from every site to the users
    paired on its subchannel. Cells are rolled so that the link's own comes first, and strong users precede weak."""

    users: Tensor
    rolled: Tensor

    def __init__(self, config: MultiCellConfig, settings: MdrlUlSettings) -> None:
        super().__init__(config)
        cells = torch.arange(config.cells)
        self.gain_shape = config.gain_shape
        self.register_buffer("users", torch.as_tensor(config.pairs.users), persistent=False)
        self.register_buffer("rolled", (cells[:, None] + cells) % config.cells, persistent=False)
        width = settings.power_width
        self.embed = nn.Sequential(nn.Linear(2 * config.cells**2, 2 * width), nn.ReLU())
        self.encoder = Encoder(2 * width, config.cells * config.subchannels, settings)
        self.head = nn.Linear(width, 1)
        self.head.bias.data.fill_(self.start_logit(config, 1))

    def shares(self, observations: Tensor, pairs: Tensor) -> Tensor:
        batch, _, cells, subchannels = pairs.shape
        b, m, n = (torch.arange(size, device=pairs.device) for size in (batch, cells, subchannels))
        by_user = observations.view(batch, *self.gain_shape).permute(0, 2, 3, 1)  # [B, N, K, site]
        users = self.users[m[:, None], pairs]  # [B, C, M, N, 2]
        b, m, n = b[:, None, None, None, None], m[:, None, None], n[:, None]
        direct = by_user[b, n, users, m]
        users = torch.where(direct[..., :1] >= direct[..., 1:], users, users.flip(-1))
        heard = by_user[b, n, users].permute(0, 1, 2, 5, 3, 4)  # [B, C, cell, site, N, 2]
        tokens = heard[:, :, self.rolled[:, :, None], self.rolled[:, None, :]].permute(0, 1, 2, 5, 3, 4, 6)
        encoded = self.encoder(self.embed(2 * tokens.reshape(-1, cells * subchannels, 2 * cells**2)))
        return self.head(encoded).sigmoid().view(pairs.shape)
