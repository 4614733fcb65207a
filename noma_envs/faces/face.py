"""What the three faces share: the config, the simulator and the screen."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from noma_envs import checks
from noma_envs.config import TaskConfig
from noma_envs.simulator import NeedsReset, Simulator

if TYPE_CHECKING:
    from noma_envs.faces.screen import Screen

METADATA: dict[str, Any] = {"render_modes": ["rgb_array", "human"], "render_fps": 4}


class Face:
    metadata: dict[str, Any]
    render_mode: str | None
    _screen: Screen | None = None  # older Gymnasiums also close an environment whose constructor failed

    def _open(self, task: str, config: TaskConfig, batch: int, render_mode: str | None, threads: int = 1) -> None:
        checks.choice("render_mode", render_mode, [None, *METADATA["render_modes"]])
        self.task = task
        self.simulator: Simulator = config.simulator(batch, threads)
        self.metadata = {**self.metadata, "discount": config.discount}
        self.render_mode = render_mode

    @property
    def config(self) -> Any:
        """The task's keywords: a frozen `TaskConfig`."""
        return self.simulator.config

    def _frame(self, index: int) -> np.ndarray | None:
        if self.render_mode is None:
            raise ValueError("to render, make the environment with render_mode='rgb_array' or 'human'")
        if not self.simulator.started:
            raise NeedsReset("call reset() before render()")
        if self._screen is None:
            from noma_envs.faces.screen import Screen

            self._screen = Screen(self.render_mode == "human", self.metadata["render_fps"])
        return self._screen.show(self.simulator, index)

    def _close_screen(self) -> None:
        if self._screen is not None:
            self._screen.close()
            self._screen = None

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_screen": None}


class SingleFace(Face):
    """A face over a batch of one."""

    @property
    def gains(self) -> np.ndarray:
        """The true linear gains of the slot about to be played."""
        return self.simulator.gains()[0]

    @property
    def owners(self) -> np.ndarray:
        """In the clustering tasks, the user that each subcarrier was dealt to in this episode."""
        return self.simulator.owners[0].copy()  # type: ignore[attr-defined]

    def episode_totals(self) -> dict[str, Any]:
        """`slots`, `reward` and `mean_sum_rate_bps` of the running episode or, until its first step, the last one."""
        return {key: value[0].item() for key, value in self.simulator.episode_totals().items()}

    def render(self) -> Any:
        return self._frame(0)

    def close(self) -> None:
        self._close_screen()
