"""Replay channels made elsewhere: here, Rician fading in a MATLAB struct."""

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
    savemat(path, {"run": {"H": (np.sqrt(mean_gain / 6) * h).T, "carrier_hz": 3.5e9}})  # complex, with the users first
    trace = {"channels": path, "channels_variable": "run.H", "channels_axes": "KNMT"}
    results = [evaluate(agent, cells=2, users=3, **trace) for agent in ("random", "greedy", "graph")]
Board(results).table(wide=False).show()
