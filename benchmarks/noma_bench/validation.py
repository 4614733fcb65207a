"""Choosing checkpoints on the validation episodes, for any training loop."""

from pathlib import Path
from typing import Any

from noma_bench import protocol
from noma_bench.entries import adapted


class Validation:
    """Call it with a policy as training goes on. `curve` keeps (slots, mean reward), and `improved` marks a new best."""

    def __init__(self, config: Any, episodes: int | None = None, per_agent: bool = False) -> None:
        self.config, self.episodes, self.per_agent = config, episodes, per_agent
        self.curve: list[tuple[int, float]] = []

    def __call__(self, policy: Any, slots: int) -> float:
        log = protocol.play(adapted(policy, self.config, self.per_agent), self.config, "validation", self.episodes)
        self.curve.append((slots, float(log["reward"].mean())))
        return self.curve[-1][1]

    @property
    def best(self) -> float:
        return max(reward for _, reward in self.curve)

    @property
    def improved(self) -> bool:
        return all(reward < self.curve[-1][1] for _, reward in self.curve[:-1])

    def sb3_callback(self, every_slots: int, best_model: str | Path | None = None) -> Any:
        """For `model.learn(callback=)`: validate every so many slots, log the reward, and save the best model."""
        from stable_baselines3.common.callbacks import BaseCallback

        validation, steps_per_slot = self, self.config.team.size if self.per_agent else 1

        class Callback(BaseCallback):
            def _on_step(self) -> bool:
                slots = self.num_timesteps // steps_per_slot
                if slots >= (validation.curve[-1][0] if validation.curve else 0) + every_slots:
                    self.logger.record("validation/reward", validation(self.model, slots))
                    if best_model is not None and validation.improved:
                        self.model.save(best_model)
                return True

        return Callback()
