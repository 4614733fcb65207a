"""A learner of your own, for `noma train own_learner:Reinforce` and `noma sweep own_learner:Reinforce ...`."""

import torch

from noma_agents.learner import CENTRAL_REWARDS, Learner, Settings
from noma_agents.multicell.agent import MultiCellAgent
from noma_agents.multicell.training import TrainingSlots, slot_rewards
from noma_envs import multicell


class Reinforce(Learner, MultiCellAgent):
    """A linear policy on each link's view. It picks pairs, and the default allocator adds the power."""

    acts = "per agent"
    presets = {"default": Settings(slots=32_000, rounds=10)}
    tied_to = ("cells", "users", "subchannels")

    @classmethod
    def trains_under(cls, settings):
        return {"power": ("dinkelbach",), "reward": CENTRAL_REWARDS}  # other values are refused by name

    def build(self):
        team = self.config.team
        self.network = torch.nn.Linear(team.view_size, int(self.config.pairs.counts.min()), device=self.device)
        self.optimiser = torch.optim.Adam(self.network.parameters(), 1e-2)  # found and checkpointed by itself

    def logits(self, observations):
        return self.network(self.tensor(self.config.team.views(observations))).unflatten(1, self.config.pairs.shape)

    def choose_pairs(self, observations):
        return self.logits(observations).argmax(3).cpu().numpy()

    def reward(self, drawn, pairs):
        pairs = multicell.repair(pairs.cpu().numpy(), self.config)
        return slot_rewards(drawn, pairs, self.choose_power(drawn.observations, pairs), self.config).central

    def learn(self, slots):
        source = TrainingSlots(self.config, self.env_seed)
        for count in self.batches(slots, 128):
            drawn = source.draw(count)
            policy = torch.distributions.Categorical(logits=self.logits(drawn.observations))
            first, second = policy.sample(), policy.sample()  # each is the other's baseline
            lead = self.reward(drawn, first) - self.reward(drawn, second)
            self.model_evaluations += count
            self.optimiser.zero_grad()
            (self.tensor(lead) * (policy.log_prob(second) - policy.log_prob(first)).sum((1, 2))).mean().backward()
            self.optimiser.step()
        return {"entropy": policy.entropy().mean().item()}
