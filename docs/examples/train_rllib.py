"""RLlib: PPO with one shared policy on the PettingZoo face. It needs the versions in requirements/rllib.txt.

This drives RLlib's EnvRunner and Learner in one process, and starts no Ray cluster. RLlib's own logs add the team
reward up over the agents, so they show the return times their number.
"""

from pathlib import Path

import numpy as np
import torch
import tyro
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig
from ray.rllib.env.multi_agent_env_runner import MultiAgentEnvRunner
from ray.rllib.env.wrappers.pettingzoo_env import ParallelPettingZooEnv

import noma_envs
from noma_bench import Validation, report

BATCH = 500


class NomaEnv(ParallelPettingZooEnv):
    def __init__(self, keywords: dict) -> None:
        super().__init__(noma_envs.parallel_env(**keywords))


class Policy:
    per_agent = True

    def __init__(self, module: torch.nn.Module) -> None:
        self.module = module

    def predict(self, views: np.ndarray, state: None = None, deterministic: bool = True) -> tuple[np.ndarray, None]:
        logits = self.module.forward_inference({"obs": torch.as_tensor(views)})["action_dist_inputs"]
        choices = self.module.get_inference_action_dist_cls().from_logits(logits)
        return (choices.to_deterministic() if deterministic else choices).sample().numpy(), state


def main(
    task: str = "NOMA-MultiCell-v0",
    action_format: str | None = None,
    slots: int = 20_000,
    seed: int = 0,
    save: Path | None = None,
) -> None:
    torch.set_num_threads(1)
    keywords = {"action_format": action_format} if action_format else {}
    task_config = noma_envs.make_config(task, **keywords)
    # With nothing to plan for, short episodes only add variety.
    keywords |= {"task": task} | ({} if task_config.discount else {"episode_length": 10})
    config = (
        PPOConfig()
        .environment(NomaEnv, env_config=keywords)
        .env_runners(num_env_runners=0)
        .multi_agent(policies={"shared"}, policy_mapping_fn=lambda *_, **__: "shared")
        .rl_module(
            model_config=DefaultModelConfig(fcnet_hiddens=[64, 64], fcnet_activation="relu", vf_share_layers=False)
        )
        .training(gamma=task_config.discount, lr=2e-3, use_kl_loss=False)
        .debugging(seed=seed)
    )
    runner = MultiAgentEnvRunner(config=config)
    learner = config.build_learner(spaces=runner.get_spaces())
    validation = Validation(task_config)
    for update in range(max(1, slots // BATCH)):
        runner.module.set_state(learner.module.get_state(inference_only=True))
        episodes, timesteps = runner.sample(num_timesteps=BATCH), {"num_env_steps_sampled_lifetime": update * BATCH}
        learner.update(
            episodes=episodes, timesteps=timesteps, num_epochs=4, minibatch_size=1000, shuffle_batch_per_epoch=True
        )
        validation(Policy(learner.module["shared"]), (update + 1) * BATCH, keep=True)
    report(validation.result(task, "rllib-ippo", seed), save)


if __name__ == "__main__":
    tyro.cli(main)
