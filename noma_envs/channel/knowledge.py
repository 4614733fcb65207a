"""What the sites know of the gains: an old copy, with an error."""

import numpy as np

from noma_envs._kernels import streams
from noma_envs._kernels.fastmath import exp
from noma_envs.channel.settings import Estimation
from noma_envs.draws import drawn
from noma_envs.jit import kernel
from noma_envs.settings import Range, bounds

MAX_HISTORY = 2**30


class Knowledge:
    """`gains` are the true ones of `csi_delay` slots ago, times an independent log-normal error of `csi_error_db`.

    Nothing is older than its episode, so an episode's first slots all know the gains of slot 0.
    """

    def __init__(self, estimation: Estimation, truth: np.ndarray, max_gain: float) -> None:
        kept = int(bounds(estimation.csi_delay)[1]) + 1
        if kept * truth.size > MAX_HISTORY:
            raise ValueError(f"csi_delay x gains x environments is over the limit of {MAX_HISTORY:,}")
        self.estimation, self.max_gain = estimation, max_gain
        self.history = np.zeros((kept, *truth.shape), np.float32)
        self.oldest = 0
        self.delays, self.errors_db = np.zeros(len(truth), np.int64), np.zeros(len(truth))
        self.streams = np.zeros((len(truth), 4), np.uint64)

    @property
    def gains(self) -> np.ndarray:
        if isinstance(self.estimation.csi_delay, Range):
            return self.history[self.oldest - 1 - self.delays, np.arange(len(self.delays))]
        return self.history[self.oldest]

    def restart(self, truth: np.ndarray, keys: np.ndarray, mask: np.ndarray) -> None:
        self.delays[mask] = drawn("csi_delay", self.estimation.csi_delay, keys[mask])
        self.errors_db[mask] = drawn("csi_error_db", self.estimation.csi_error_db, keys[mask])
        streams.open_streams(keys, streams.KNOWLEDGE, mask, self.streams)
        self.history[:, mask] = self._estimate(truth, mask)[mask]

    def advance(self, truth: np.ndarray, mask: np.ndarray) -> None:
        """Environments outside `mask` are left with stale knowledge, and must be restarted."""
        self.history[self.oldest] = self._estimate(truth, mask)
        self.oldest = (self.oldest + 1) % len(self.history)

    def _estimate(self, truth: np.ndarray, mask: np.ndarray) -> np.ndarray:
        if not self.estimation.csi_error_db:
            return truth
        estimate = truth.copy()
        _blur(self.streams, mask, self.errors_db, self.max_gain, estimate.reshape(len(mask), -1))
        return estimate


@kernel
def _blur(states: np.ndarray, mask: np.ndarray, errors_db: np.ndarray, max_gain: float, gains: np.ndarray) -> None:
    size = gains.shape[1]
    bits = streams.bit_buffer(2 * size)
    phase_bits = bits[size:]
    for b in range(len(mask)):
        if mask[b]:
            nepers = np.float32(errors_db[b] * np.log(10.0) / 10 * np.sqrt(2.0))
            streams.fill(states, b, bits)
            for i in range(size):
                error = exp(nepers * streams.complex_normal(bits[i], phase_bits[i])[0])
                gains[b, i] = min(gains[b, i] * error, np.float32(max_gain))
