"""Figures that one keyword away from the defaults were easy to get wrong."""

import numpy as np
import pytest
import torch

from noma_bench import evaluate
from noma_envs import make_config
from noma_envs.multicell import torch_model
from noma_envs.tasks import departures


def test_an_episode_with_no_packets_moves_no_average():
    result = evaluate("genie", "NOMA-GrantFree-v0", users=1, episode_length=20, episodes=20)
    assert 0 in result.episodes["reward"] and np.mean(result.episodes["delivered_percent"]) > 99
    assert min(result.episodes["delay_ms"]) >= 1


@pytest.mark.parametrize("keywords", [{}, {"subchannels": 3}, {"subchannels": 6}])
def test_both_kinds_of_access_have_the_same_band(keywords):
    task = "NOMA-MultiCellQoS-v0"
    noma, oma = (make_config(task, access=access, **keywords) for access in ("noma", "oma"))
    assert noma.subchannels * noma.subchannel_hz == oma.subchannels * oma.subchannel_hz
    assert make_config(task, **departures(task, oma.describe())).describe() == oma.describe()


def test_torch_refuses_members_that_are_numbered_within_their_cells():
    members, config = torch.tensor([0, 1]).expand(1, 3, 4, 2), make_config("NOMA-MultiCell-v0")
    with pytest.raises(ValueError, match="two cells"):
        torch_model.evaluate_plan(torch.ones(1, 3, 4, 12), members, torch.ones(1, 3, 4), config)
