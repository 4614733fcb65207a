"""TorchRL: MAPPO, with a shared actor on each agent's view and one critic on the global state."""

from pathlib import Path

import torch
import tyro
from gymnasium import spaces
from tensordict.nn import NormalParamExtractor, TensorDictModule
from torchrl.modules import MLP, ProbabilisticActor, TanhNormal
from torchrl.objectives import ClipPPOLoss, ValueEstimators

import noma_envs
from noma_agents.interop.torchrl import Choices, NomaTorchEnv, TorchPolicy
from noma_bench import Validation, report

AGENTS, STEPS, EPOCHS, MINIBATCH = 3072, 5, 3, 160  # the agents are those of all environments


def actor_for(team) -> ProbabilisticActor:
    """One network for all agents, with a categorical head for each discrete entry, or a normal one for a Box."""
    space = team.action_space()
    continuous = isinstance(space, spaces.Box)
    outputs = spaces.flatdim(space) * (2 if continuous else 1)
    network = MLP(team.view_size, outputs, num_cells=[64, 64], activation_class=torch.nn.ReLU)
    keys = {name: ("agents", name) for name in (("loc", "scale") if continuous else ("logits",))}
    head = torch.nn.Sequential(network, NormalParamExtractor()) if continuous else network
    return ProbabilisticActor(
        TensorDictModule(head, [("agents", "observation")], list(keys.values())),
        in_keys=keys | ({"mask": ("agents", "action_mask")} if team.masked else {}),
        out_keys=[("agents", "action")],
        distribution_class=TanhNormal if continuous else Choices,
        distribution_kwargs={} if continuous else {"space": space},
        return_log_prob=True,
    )


def main(
    task: str = "NOMA-MultiCell-v0",
    action_format: str | None = None,
    slots: int = 256_000,
    seed: int = 0,
    save: Path | None = None,
) -> None:
    torch.set_num_threads(1)
    torch.manual_seed(seed)
    config = noma_envs.make_config(task, **{"action_format": action_format} if action_format else {})
    team, envs = config.team, max(AGENTS // config.team.size, 1)
    env = NomaTorchEnv(config, envs)
    env.set_seed(seed)

    actor = actor_for(team)
    values = MLP(config.observation_size, (team.size, 1), num_cells=[128, 128], activation_class=torch.nn.ReLU)
    critic = TensorDictModule(values, ["state"], [("agents", "value")])
    loss = ClipPPOLoss(
        actor, critic, entropy_coeff=0.003, normalize_advantage=True, normalize_advantage_exclude_dims=(-2,)
    )
    loss.set_keys(**{key: ("agents", key) for key in ("action", "value", "reward", "done", "terminated")})
    loss.make_value_estimator(ValueEstimators.GAE, gamma=config.discount, lmbda=0.9)
    optimiser = torch.optim.Adam(loss.parameters(), 2e-3)

    validation, updates, data = Validation(config), max(1, slots // (envs * STEPS)), env.reset()
    for update in range(updates):
        optimiser.param_groups[0]["lr"] = 2e-3 * (1 - update / updates)
        with torch.no_grad():
            steps = []
            for _ in range(STEPS):
                step, data = env.step_and_maybe_reset(actor(data))
                steps.append(step)
            batch = torch.stack(steps, 1)
            for flag in ("done", "terminated"):
                batch["next", "agents", flag] = batch["next", flag][..., None].expand_as(
                    batch["next", "agents", "reward"]
                )
            batch = loss.value_estimator(batch).exclude("next").reshape(-1)
        for _ in range(EPOCHS):
            for rows in torch.randperm(len(batch)).split(MINIBATCH):
                terms = loss(batch[rows])
                optimiser.zero_grad()
                (terms["loss_objective"] + terms["loss_critic"] + terms["loss_entropy"]).backward()
                optimiser.step()
        if (updates - 1 - update) % 10 == 0:
            validation(TorchPolicy(actor, config), (update + 1) * envs * STEPS, keep=True)
    report(validation.result(task, "torchrl-mappo", seed), save)


if __name__ == "__main__":
    tyro.cli(main)
