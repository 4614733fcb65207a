"""From 16 environments on, the default allocator sums in another layout. It must give the same bits."""

import numpy as np
import pytest

from noma_envs import make_config, multicell
from support import MULTI, random_plan, snapshots

SETTINGS = [{}, {"objective": "sum_rate"}, {"max_power_w": (0.01, 0.1, 6)}, {"access": "oma"}, {"sic_residual": 0.1}]


@pytest.mark.parametrize("keywords", SETTINGS, ids=str)
def test_the_default_allocator_gives_a_wide_batch_what_it_gives_each_environment(keywords):
    config = make_config(MULTI, **keywords)
    gains, pairs = snapshots(config, 70)[1], random_plan(config, 70)[0]
    alone = [multicell.dinkelbach(gains[b : b + 1], pairs[b : b + 1], config) for b in range(70)]
    np.testing.assert_array_equal(multicell.dinkelbach(gains, pairs, config), np.concatenate(alone))
