"""Choosing checkpoints on the validation episodes, for any training loop."""

import copy
import time
from pathlib import Path
from typing import Any

from noma_bench import protocol
from noma_bench.board import leaderboard
from noma_bench.entries import adapted
from noma_bench.results import Result


class Validation:
    """Call it with a policy as training goes on. `curve` keeps (slots, mean reward), and `improved` marks a best."""

    def __init__(self, config: Any, episodes: int | None = None, per_agent: bool = False) -> None:
        self.config, self.episodes, self.per_agent = config, episodes, per_agent
        self.curve: list[tuple[int, float]] = []
        self.best_policy: Any = None
        self.began, self.own_seconds = time.process_time(), 0.0

    def __call__(self, policy: Any, slots: int, keep: bool = False) -> float:
        """With `keep`, a copy of each new best becomes `best_policy`."""
        began = time.process_time()
        log = protocol.play(adapted(policy, self.config, self.per_agent), self.config, "validation", self.episodes)
        self.curve.append((slots, float(log["reward"].mean())))
        if keep and self.improved:
            self.best_policy = copy.deepcopy(policy)
        self.own_seconds += time.process_time() - began
        return self.curve[-1][1]

    def result(self, task: str, name: str, seed: int, settings: dict[str, Any] | None = None) -> Result:
        """Score `best_policy` on the test episodes, with the curve and the costs so far as its training record."""
        seconds = round(time.process_time() - self.began - self.own_seconds, 2)
        training = {"settings": settings or {}, "slots": self.curve[-1][0], "model_evaluations": 0, "seconds": seconds}
        policy = adapted(self.best_policy, self.config, self.per_agent)
        return protocol.score(
            policy, task, self.config, name, "test", None, seed=seed, training=training | {"curve": self.curve}
        )

    @property
    def improved(self) -> bool:
        return all(reward < self.curve[-1][1] for _, reward in self.curve[:-1])

    def sb3_callback(self, every_slots: int, best_model: str | Path | None = None) -> Any:
        """For `model.learn(callback=)`: validate every so many slots, log the reward, and keep or save the best."""
        from stable_baselines3.common.callbacks import BaseCallback

        validation, steps_per_slot = self, self.config.team.size if self.per_agent else 1

        class Callback(BaseCallback):
            def _on_step(self) -> bool:
                slots = self.num_timesteps // steps_per_slot
                if slots >= (validation.curve[-1][0] if validation.curve else 0) + every_slots:
                    self.logger.record("validation/reward", validation(self.model.policy, slots, keep=True))
                    if best_model is not None and validation.improved:
                        self.model.save(best_model)
                return True

        return Callback()


def report(result: Result, folder: Path | None = None) -> None:
    """Print a result beside the committed ones, and save it in `folder` for `noma leaderboard --add`."""
    if folder:
        result.save(folder / f"{result.name}-seed{result.seed}.json")
    leaderboard(None, result).table(wide=False).show()
