"""What the base stations know of the gains: an old copy, with an error."""

import numpy as np

from noma_envs.jit import kernel
from noma_envs.radio import streams
from noma_envs.radio.fastmath import exp


class Knowledge:
    """`gains` are the true ones of `delay` slots ago, times an independent log-normal error of `error_db`.

    Nothing is older than its episode, so an episode's first slots all know the gains of slot 0.
    """

    def __init__(self, shape: tuple[int, ...], delay: int, error_db: float, max_gain: float) -> None:
        self.error_db, self.max_gain = error_db, max_gain
        self.history = np.zeros((delay + 1, *shape), np.float32)
        self.oldest = 0
        self.streams = np.zeros((shape[0], 4), np.uint64)

    @property
    def gains(self) -> np.ndarray:
        return self.history[self.oldest]

    def restart(self, truth: np.ndarray, keys: np.ndarray, mask: np.ndarray) -> None:
        streams.open_streams(keys, streams.KNOWLEDGE, mask, self.streams)
        self.history[:, mask] = self._estimate(truth, mask)[mask]

    def advance(self, truth: np.ndarray, mask: np.ndarray) -> None:
        """Environments outside `mask` are left with stale knowledge, and must be restarted."""
        self.history[self.oldest] = self._estimate(truth, mask)
        self.oldest = (self.oldest + 1) % len(self.history)

    def _estimate(self, truth: np.ndarray, mask: np.ndarray) -> np.ndarray:
        if not self.error_db:
            return truth
        estimate = truth.copy()
        _blur(self.streams, mask, self.error_db, self.max_gain, estimate.reshape(len(mask), -1))
        return estimate


@kernel
def _blur(states: np.ndarray, mask: np.ndarray, error_db: float, max_gain: float, gains: np.ndarray) -> None:
    size = gains.shape[1]
    bits, nepers = streams.bit_buffer(2 * size), np.float32(error_db * np.log(10.0) / 10 * np.sqrt(2.0))
    phase_bits = bits[size:]
    for b in range(len(mask)):
        if mask[b]:
            streams.fill(states, b, bits)
            for i in range(size):
                error = exp(nepers * streams.complex_normal(bits[i], phase_bits[i])[0])
                gains[b, i] = min(gains[b, i] * error, np.float32(max_gain))
