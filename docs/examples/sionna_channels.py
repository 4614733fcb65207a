"""Score agents on 3GPP's urban micro channels from Sionna 2. It needs `pip install sionna`."""

import gymnasium as gym
import numpy as np
import sionna.phy
import torch
from sionna.phy.channel import cir_to_ofdm_channel, subcarrier_frequencies
from sionna.phy.channel.tr38901 import Antenna, UMi

from noma_bench import Board, evaluate

CARRIER_HZ, SITE_HEIGHT_M, USER_HEIGHT_M, SPEED_M_S = 3.5e9, 10.0, 1.5, 3.0
EPISODES, KEYWORDS = 20, {"cell_radius_m": 100, "episode_length": 10}


def at_height(points_m: np.ndarray, height_m: float) -> torch.Tensor:
    return torch.tensor(np.insert(points_m, 2, height_m, axis=2), dtype=torch.float32)


# Sionna gets the task's own sites and users, so that the users come cell by cell.
envs = gym.make_vec("NOMA-MultiCell-v0", EPISODES, **KEYWORDS)
envs.reset(seed=0)
config = envs.config
users_m = at_height(envs.positions_m, USER_HEIGHT_M)
sites_m = at_height(np.tile(config.sites_m, (EPISODES, 1, 1)), SITE_HEIGHT_M)

sionna.phy.config.seed = 0
antenna = Antenna("single", "V", "omni", CARRIER_HZ)
model = UMi(CARRIER_HZ, "low", antenna, antenna, "downlink")
model.set_topology(
    ut_loc=users_m,
    bs_loc=sites_m,
    ut_orientations=torch.zeros_like(users_m),
    bs_orientations=torch.zeros_like(sites_m),
    ut_velocities=torch.zeros_like(users_m) + torch.tensor([SPEED_M_S, 0, 0]),
    in_state=torch.zeros(users_m.shape[:2], dtype=torch.bool),
)
paths, delays_s = model(config.episode_length, 1 / config.slot_s)
frequencies_hz = subcarrier_frequencies(config.subchannels, config.subchannel_hz)
h = cir_to_ofdm_channel(frequencies_hz, paths, delays_s, normalize=False)  # normalising would remove the path loss

# Each episode's `h` is complex, [users, 1 antenna, sites, 1 antenna, slots, subchannels]. Join them along the slots.
trace = np.concatenate(h.cpu().numpy(), axis=4)
agents = ("random", "greedy", "graph")
results = [evaluate(agent, channels=trace, channels_axes="KMTN", **KEYWORDS) for agent in agents]
Board(results).table(wide=False).show()
