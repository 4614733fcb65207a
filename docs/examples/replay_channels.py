"""Replay channels made elsewhere: here, Rician fading saved as a MATLAB file."""

import tempfile
from pathlib import Path

import numpy as np
from scipy.io import savemat

from noma_bench import Board, evaluate

rng = np.random.default_rng(0)
shape = (200, 2, 4, 6)  # slots, cells, subchannels, users of all cells
mean_gain = np.where(np.arange(6) // 3 == np.arange(2)[:, None], 1e-11, 3e-13)[:, None]
h = 2 + rng.normal(size=shape) + 1j * rng.normal(size=shape)

with tempfile.TemporaryDirectory() as folder:
    path = Path(folder) / "channels.mat"
    savemat(path, {"gains": mean_gain * np.abs(h) ** 2 / 6})  # linear power gains: not dB, and not complex
    results = [evaluate(agent, cells=2, users=3, channels=path) for agent in ("random", "greedy", "graph")]
Board(results).table(wide=False).show()
