"""Batched random numbers that depend on each environment's seed and episode alone, and never on actions."""

import math
import zlib

import numpy as np

from noma_envs._kernels import streams
from noma_envs.jit import kernel
from noma_envs.settings import Range


class Draws:
    """A random stream for each environment. Every method returns an array `[B, *shape]`.

    Args:
        keys: `[B, 4]`, which name the episodes.
        name: Whose streams these are. Each name has its own.
        time: `[B]`, the slot that they are for, if there is a stream for each slot.
    """

    def __init__(self, keys: np.ndarray, name: str, time: np.ndarray | None = None) -> None:
        self._keys, self._name, self._time = keys, name, time
        self._states: np.ndarray | None = None

    def uniform(self, *shape: int) -> np.ndarray:
        """Between 0 and 1, and never either."""
        if not all(isinstance(length, int | np.integer) and length > 0 for length in shape):
            raise ValueError(f"random draws take the lengths of their axes, as in normal(3, 4), and not {shape}")
        if self._states is None:
            keys, self._states = self._keys.copy(), np.empty((len(self._keys), 4), np.uint64)
            if self._time is not None:
                keys[:, 0] ^= (self._time + 2).astype(np.uint64)
            streams.open_streams(
                keys, 1 << 32 | zlib.crc32(self._name.encode()), np.ones(len(keys), bool), self._states
            )
        values = np.empty((len(self._keys), math.prod(shape)))
        _fill_uniform(self._states, values)
        return values.reshape(len(values), *shape)

    def exponential(self, *shape: int) -> np.ndarray:
        """With mean 1."""
        return -np.log(self.uniform(*shape))

    def complex_normal(self, *shape: int) -> np.ndarray:
        """Circular Gaussians with unit power, as in Rayleigh fading."""
        return np.sqrt(self.exponential(*shape)) * np.exp(2j * np.pi * self.uniform(*shape))

    def normal(self, *shape: int) -> np.ndarray:
        """With mean 0 and variance 1."""
        return math.sqrt(2) * self.complex_normal(*shape).real

    def generators(self) -> list[np.random.Generator]:
        """A NumPy generator for each environment, for any other distribution. Making them is slow."""
        return [np.random.default_rng(words) for words in (self.uniform(6) * 2**23).astype(np.uint32)]


def drawn(name: str, value: float | Range, keys: np.ndarray) -> np.ndarray:
    """`[B]`: a keyword's number in the episodes that `keys` name."""
    if not isinstance(value, Range):
        return np.full(len(keys), value)
    share = Draws(keys, f"keyword {name}").uniform()
    if value.whole:
        return (value.low + share * (value.high - value.low + 1)).astype(np.int64)
    return value.low + share * (value.high - value.low)


@kernel
def _fill_uniform(states: np.ndarray, values: np.ndarray) -> None:
    bits = streams.bit_buffer(values.shape[1])
    for b in range(len(values)):
        streams.fill(states, b, bits)
        for i in range(values.shape[1]):
            values[b, i] = streams.uniform(bits[i])
