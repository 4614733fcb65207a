"""A matplotlib figure that a simulator draws on, in a window or off screen."""

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from noma_envs.simulator import Simulator

_SIZE_INCHES, _DPI = (12.0, 6.0), 80


class Screen:
    def __init__(self, window: bool, fps: float) -> None:
        self.window, self.fps = window, fps
        if window:
            from matplotlib import pyplot

            self.figure = pyplot.figure(figsize=_SIZE_INCHES, dpi=_DPI, layout="constrained")
        else:
            self.figure = Figure(_SIZE_INCHES, _DPI, layout="constrained")
            self.canvas = FigureCanvasAgg(self.figure)

    def show(self, simulator: Simulator, index: int) -> np.ndarray | None:
        """Draw one environment. Returns the picture `[height, width, 3]` unless it goes to a window."""
        self.figure.clear()
        simulator.draw(self.figure, index)
        if self.window:
            from matplotlib import pyplot

            pyplot.pause(1 / self.fps)
            return None
        self.canvas.draw()
        return np.asarray(self.canvas.buffer_rgba())[..., :3].copy()

    def close(self) -> None:
        if self.window:
            from matplotlib import pyplot

            pyplot.close(self.figure)
