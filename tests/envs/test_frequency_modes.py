import numpy as np
import pytest

from noma_envs.channel.fading import frequency_modes


@pytest.mark.parametrize("delay_spread_s", [0, 1e-12, 1e-9, 3e-7, 1e-2])
def test_a_wide_band_has_the_right_correlation_without_an_eigendecomposition(delay_spread_s, monkeypatch):
    monkeypatch.delattr(np.linalg, "eigh")
    real, imag = frequency_modes(2048, 180e3, delay_spread_s)
    modes, some = real + 1j * imag, np.arange(0, 2048, 89)
    wanted = 1 / (1 + 2j * np.pi * np.subtract.outer(some, np.arange(2048)) * 180e3 * delay_spread_s)
    np.testing.assert_allclose(modes[:, some].T @ modes.conj(), wanted, atol=2e-3)
    assert len(modes) <= 5 + 1.25 * np.log(1e4) * 2048 * 180e3 * delay_spread_s  # the delays that hold the power


def test_flat_fading_has_one_mode():
    np.testing.assert_array_equal(frequency_modes(48, 180e3, 0), [np.ones((1, 48)), np.zeros((1, 48))])
