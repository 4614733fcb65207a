"""`graph`: a network that is equivariant over cells, subchannels and users, so one set of weights serves any size."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from noma_agents.episodes import Snapshots
from noma_agents.learner import Learner, Settings
from noma_agents.multicell.agent import JointAgent
from noma_agents.multicell.power import PowerScale
from noma_agents.multicell.solvers.pairing import Pairing
from noma_agents.networks import Orthogonalised, descend
from noma_envs.multicell import MultiCellConfig, slot, torch_model

MAX_TRAINING_CELLS = 7  # a larger network is trained on one ring of cells
_NODES_AT_ONCE = 2**15  # at test time, so that activations stay in the processor's cache


@dataclass(frozen=True, kw_only=True)
class GraphSettings(Settings):
    width: int = 16
    layers: int = 8
    batch_size: int = 128
    learning_rate: float = 1e-2


class Layer(nn.Module):
    """One exchange between user nodes `[B, N, K, width]` and link nodes `[B, N, M, width]`."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.from_facts = nn.Linear(7, width)
        self.from_user = nn.Linear(width, width, bias=False)
        self.from_other_subchannels = nn.Linear(width, width, bias=False)
        self.from_links = nn.Linear(width, 2 * width, bias=False)
        self.link_update = nn.Sequential(nn.Linear(8 * width + 4, 2 * width), nn.SiLU(), nn.Linear(2 * width, width))
        self.norm = nn.LayerNorm(width)
        self.readout = nn.Linear(width, 1)
        nn.init.zeros_(self.readout.weight)
        nn.init.zeros_(self.readout.bias)

    def forward(
        self, users: Tensor, links: Tensor, facts: Tensor, link_facts: Tensor, to_users: Tensor, to_links: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        sent = self.from_links(links).unflatten(3, (2, -1)).flatten(2, 3)  # a message for each kind of edge
        mixed = self.from_user(users) + self.from_facts(facts) + to_users @ sent
        users = users + nn.functional.silu(mixed + self.from_other_subchannels(users.mean(1, keepdim=True)))
        heard = (to_links @ users).view(*links.shape[:3], -1)
        everyone = links.mean((1, 2), keepdim=True).expand_as(links)
        links = self.norm(links + self.link_update(torch.cat([links, heard, everyone, link_facts], 3)))
        return users, links, self.readout(links)[..., 0]


def _describe(heard: Tensor, at_home: Tensor, power: Tensor, chosen: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The graph under a plan: facts about users and about links, and the weights of the edges each way.

    Args:
        heard: `[B, N, M, K]`, SNRs at the typical power.
        at_home: `[M, K]`, ones for each cell's users.
        power: `[B, N, M]`, in typical powers.
        chosen: `[B, N, M, 2]`, each link's users.
    """
    direct, cross = (heard * at_home).sum(2), heard * (1 - at_home)
    received = cross * power[..., None]
    disturbance = 1 + received.sum(2)
    psi, own_power = direct / disturbance, power @ at_home
    paired_psi = psi.detach().gather(2, chosen.flatten(2)).view(chosen.shape)
    chosen = torch.where(paired_psi[..., :1] >= paired_psi[..., 1:], chosen, chosen.flip(3))
    strong, weak = (torch.zeros_like(heard).scatter_(3, one[..., None], 1.0) for one in chosen.unbind(3))
    is_strong, is_weak = strong.sum(2), weak.sum(2)
    logs = torch.stack([direct, disturbance, psi, psi * own_power], 3).add(0.05).log() / 3
    user_facts = torch.cat([logs, torch.stack([is_strong, is_weak, own_power.add(0.01).sqrt()], 3)], 3)

    share = received / disturbance[:, :, None]
    others = (disturbance[:, :, None] - received).clamp(min=1)
    relief = (received / others).log1p()  # how far a user's log SINR would rise if this site went off
    threat = (cross / others).log1p()  # the same, were the site at the typical power
    promise = at_home * psi[:, :, None]
    promise = promise / (promise.sum(3, keepdim=True) + 1e-9)
    exposed = (is_strong + 0.5 * is_weak)[:, :, None]
    to_users = torch.stack([at_home.expand_as(share), share], 3).flatten(2, 3).transpose(2, 3)
    to_links = torch.stack([strong, weak, promise, share * exposed, relief * exposed, threat * exposed], 3)

    own = (strong * (psi * own_power).log1p()[:, :, None]).sum(3)
    harms = [(edge * is_strong[:, :, None]).sum(3) for edge in (relief, threat)]
    link_facts = torch.stack([power.add(0.01).log(), own, *harms], 3) / 2
    return user_facts, link_facts, to_users, to_links.flatten(2, 3)


class GraphNetwork(nn.Module):
    """Each layer corrects the link powers. Its edges are weighted by the powers and pairs of the layer before: who
    is paired, and what share of each user's interference each site causes. No layer sees the reward or its gradient."""

    def __init__(self, config: MultiCellConfig, settings: GraphSettings) -> None:
        super().__init__()
        self.width = settings.width
        self.layers = nn.ModuleList(Layer(settings.width) for _ in range(settings.layers))
        self.scale = PowerScale(config)

    def forward(self, gains: np.ndarray, pairing: Pairing) -> tuple[np.ndarray, Tensor]:
        config, typical_w = pairing.config, self.scale.typical_w
        device = typical_w.device
        heard = torch.as_tensor(gains, device=device).transpose(1, 2) * (typical_w / config.noise_w)  # [B, N, M, K]
        batch, subchannels, cells, count = heard.shape
        at_home = torch.as_tensor(config.pairs.home == np.arange(cells)[:, None], device=device).float()
        users = heard.new_zeros(batch, subchannels, count, self.width)
        links = heard.new_zeros(batch, subchannels, cells, self.width)
        nepers = heard.new_zeros(batch, subchannels, cells)

        def plan() -> tuple[np.ndarray, Tensor]:
            power_w = self.scale(nepers.transpose(1, 2))
            return pairing(gains, power_w.detach().contiguous().cpu().numpy(), slot.NO_WEIGHTS), power_w

        for layer in self.layers:
            pairs, power_w = plan()
            chosen = torch.as_tensor(config.pairs.users[np.arange(cells)[:, None], pairs], device=device)
            graph = _describe(heard, at_home, power_w.transpose(1, 2) / typical_w, chosen.transpose(1, 2))
            users, links, change = layer(users, links, *graph)
            nepers = nepers + change
        return plan()


class Graph(Learner, JointAgent):
    """Trained through the differentiable model, with the exact pairs for the powers that it gives."""

    group = "model"
    presets = {"default": GraphSettings()}
    tied_to = ("objective",)
    settings: GraphSettings

    @classmethod
    def preset(cls, name: str, config: Any) -> Any:
        """A slot of a large network teaches as much as many of a small one."""
        settings = super().preset(name, config)
        return settings.replace(slots=6400, rounds=5, batch_size=8) if config.cells > MAX_TRAINING_CELLS else settings

    def build(self) -> None:
        self.pairing = Pairing(self.config)
        self.network = GraphNetwork(self.config, self.settings).to(self.device)
        self.optimiser = Orthogonalised(self.network.parameters(), self.settings.learning_rate)

    @torch.no_grad()
    def decide(self, observations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        gains = self.config.gains_from_observations(observations)
        size = max(1, _NODES_AT_ONCE // self.config.observation_size)
        plans = [self.network(gains[start : start + size], self.pairing) for start in range(0, len(gains), size)]
        return np.concatenate([plan[0] for plan in plans]), torch.cat([plan[1] for plan in plans]).cpu().numpy()

    def learn(self, slots: int) -> dict[str, float]:
        config, losses = self.config, []
        if config.cells > MAX_TRAINING_CELLS and config.channels is None:
            config = config.replace(cells=MAX_TRAINING_CELLS, users=config.cell_users[:MAX_TRAINING_CELLS])
        snapshots, pairing = Snapshots(config, self.env_seed), Pairing(config)
        for count in self.batches(slots, self.settings.batch_size):
            gains = config.gains_from_observations(snapshots.draw(count))
            pairs, power_w = self.network(gains, pairing)
            rewards = torch_model.evaluate(self.tensor(gains), self.tensor(pairs), power_w, config).reward
            losses.append(descend(self.optimiser, -rewards.mean(), 1 - self.progress))
            self.model_evaluations += count * (self.settings.layers + 1)
        return {"loss": torch.stack(losses).mean().item()}
