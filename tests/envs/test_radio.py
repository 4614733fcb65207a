import gymnasium as gym
import numba
import numpy as np
import pytest
from scipy import special, stats

import noma_envs
from noma_envs._kernels import fastmath, streams
from noma_envs.scenario.geometry import hexagonal_sites
from support import MULTI, SELECTIVE


def compiled(function, values):
    loop = numba.njit(lambda xs: [function(x) for x in xs])
    return np.array(loop(values.astype(np.float32))), values.astype(np.float32).astype(float)


def test_fast_functions_keep_their_stated_error():
    got, x = compiled(fastmath.log, np.concatenate([np.geomspace(1e-36, 1e36, 50_001), np.linspace(0.5, 2, 50_000)]))
    np.testing.assert_allclose(got, np.log(x), rtol=3e-7)
    got, x = compiled(fastmath.log1p, np.geomspace(1e-20, 1e30, 50_001))
    np.testing.assert_allclose(got, np.log1p(x), rtol=5e-7)
    got, x = compiled(fastmath.exp, np.linspace(-87, 88, 50_001))
    np.testing.assert_allclose(got, np.exp(x), rtol=1e-5)
    got, x = compiled(fastmath.unit_phasor, np.linspace(0, 1, 50_001))
    np.testing.assert_allclose(got @ [1, 1j], np.exp(2j * np.pi * (x - 0.5)), atol=1e-6)


def test_streams_are_numpys_sfc64():
    generator = np.random.SFC64(7)
    state, bits = generator.state["state"]["state"][None].copy(), np.empty(1000, np.uint32)
    numba.njit(lambda state, bits: streams.fill(state, 0, bits))(state, bits)
    assert (bits.view(np.uint64) == generator.random_raw(500)).all()


def test_sites_fill_hexagonal_rings():
    triangle = hexagonal_sites(3, 400)
    np.testing.assert_allclose(np.linalg.norm(triangle - np.roll(triangle, 1, 0), axis=1), 400)
    radii = np.sort(np.linalg.norm(hexagonal_sites(19, 1), axis=1))
    np.testing.assert_allclose(radii, [0] + [1] * 6 + [3**0.5] * 6 + [2] * 6)


def channel(task, count, **keywords):
    envs = gym.make_vec(task, count, **keywords)
    envs.reset(seed=0)
    return envs.simulator.channel, envs.simulator.everyone


def test_positions_path_loss_and_shadowing():
    drawn, _ = channel(MULTI, 3000)
    offsets = drawn.positions_m[:, None] - drawn.sites_m[:, :, None]
    distances = np.linalg.norm(offsets, axis=3)
    own = offsets[:, drawn.scenario.home, np.arange(12)].reshape(-1, 2)
    assert stats.kstest(((own**2).sum(1) - 10**2) / (200**2 - 10**2), "uniform").pvalue > 1e-3
    assert stats.kstest(np.arctan2(*own.T) / (2 * np.pi) + 0.5, "uniform").pvalue > 1e-3
    shadowing = -10 * np.log10(drawn.mean_gains) - 38.5 - 32 * np.log10(distances)
    assert stats.kstest(shadowing.ravel() / 8, "norm").pvalue > 1e-3
    assert np.abs(np.corrcoef(shadowing.reshape(3000, -1).T) - np.eye(36)).max() < 0.09


@pytest.mark.parametrize("correlation", [0.0, 0.6, 0.95])
def test_fading_is_rayleigh_with_the_stated_memory(correlation):
    drawn, everyone = channel(MULTI, 2000, fading_correlation=correlation)
    fades = []
    for _ in range(3):
        fades.append((drawn.gains / drawn.mean_gains[:, :, None]).ravel())
        drawn.advance(everyone)
    for fade in fades:
        assert stats.kstest(fade, "expon").pvalue > 1e-3
        capacities = [np.log2(1 + snr * fade).mean() for snr in (1, 10, 100)]
        np.testing.assert_allclose(capacities, [0.860, 2.907, 5.884], atol=0.01)
    np.testing.assert_allclose(np.corrcoef(fades)[0, 1:], [correlation**2, correlation**4], atol=0.01)


def test_wideband_fading_has_the_stated_correlation():
    drawn, everyone = channel(SELECTIVE, 4000)
    first = (drawn.gains / drawn.mean_gains[:, :, None])[:, 0].transpose(1, 0, 2).reshape(48, -1)
    drawn.advance(everyone)
    second = (drawn.gains / drawn.mean_gains[:, :, None])[:, 0, 17].ravel()
    assert stats.kstest(first[17], "expon").pvalue > 1e-3
    expected = np.abs(1 / (1 + 2j * np.pi * np.arange(48) * 180e3 * 100e-9)) ** 2
    np.testing.assert_allclose(np.corrcoef(first)[0], expected, atol=0.02)
    assert np.corrcoef(first[17], second)[0, 1] == pytest.approx(0.95**2, abs=0.01)


def test_jakes_correlation():
    assert noma_envs.jakes_correlation(0, 2e9, 1e-3) == 1
    assert noma_envs.jakes_correlation(15, 2e9, 1e-3) == pytest.approx(special.j0(2 * np.pi * 0.10007), abs=1e-4)


def test_knowledge_is_old_and_noisy_and_leaves_the_truth_alone():
    plain, late, noisy = (gym.make_vec(MULTI, 50, **extra) for extra in ({}, {"csi_delay": 2}, {"csi_error_db": 3.0}))
    seen = [[envs.reset(seed=3)[0] for envs in (plain, late, noisy)]]
    for _ in range(5):
        seen.append([envs.step(np.zeros((50, 12), int))[0] for envs in (plain, late, noisy)])
        assert (plain.gains == late.gains).all() and (plain.gains == noisy.gains).all()
    seen = np.array(seen)
    assert (seen[:, 1] == seen[[0, 0, 0, 1, 2, 3], 0]).all()
    assert stats.kstest(20 * (seen[:, 2] - seen[:, 0]).ravel() / 3, "norm").pvalue > 1e-3
