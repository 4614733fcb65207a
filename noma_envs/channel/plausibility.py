"""Whether a trace can be the network's power gains. A wrong unit or order would give a confident, wrong result.

Each check first asks whether the trace is unusual for any network, and only then compares it with the task's own
model. So the model's gains pass under any keywords, and so do ordinary gains of networks unlike the model.
"""

import math
from collections.abc import Callable

import numpy as np

from noma_envs.channel.traces import UNITS, Trace

# A median SNR with a whole budget on one band. The default tasks have 30 to 50 dB, and their amplitudes 55 more.
_USUAL_SNR_DB = (-20.0, 70.0)
_BELOW_MODEL_DB, _ABOVE_MODEL_DB = 60.0, 30.0
_ONE_USER_SLACK_DB = 15.0  # the median of few users strays further

# How much weaker a user's own cell is than its best. The default network's mean is 1 dB, and 10 once it is shuffled.
_USUAL_SHORTFALL_DB, _MOST_SHORTFALL_DB = 3.0, 30.0
_SIGMAS, _SKEW = 4.3, 2.5  # fewer than one placement of the model in 1,000 is beyond these
_MOST_PLACEMENTS = 4

Levels = np.ndarray  # `[slots, M, K]`, linear gains, as means over the bands


def check_scale(trace: Trace, levels: Levels, model: Callable[[], Levels], noise_w: float, power_w: float) -> None:
    """Refuse a trace whose typical user has an SNR that no such network gives."""
    best = levels.max(axis=1)
    if (blocked := np.mean(best == 0)) > 0.5:
        cause = "float16 cannot hold" if trace.stored_dtype == np.float16 else "float16 or rounding may have lost"
        raise ValueError(
            f"{blocked:.0%} of the users in channels have only gains of 0: {cause} such small numbers, so save them "
            "as float32 or in dB. If those users are really blocked, say channels_unit="
            f"{trace.reading.settled(trace.stored_dtype).unit!r}"
        )

    def snr_db(gain: float) -> float:
        return 10 * math.log10(max(gain * power_w / noise_w, 1e-300))

    typical, slack_db = _median(best[best > 0]), _ONE_USER_SLACK_DB / best.shape[1]
    low_db, high_db = _USUAL_SNR_DB[0] - slack_db, _USUAL_SNR_DB[1] + slack_db
    if low_db <= snr_db(typical) <= high_db:
        return
    model_db = snr_db(_median(model().max(axis=1)))
    low_db = min(low_db, model_db - _BELOW_MODEL_DB - slack_db)
    high_db = max(high_db, model_db + _ABOVE_MODEL_DB + slack_db)
    if low_db <= snr_db(typical) <= high_db:
        return

    def explains(unit: str) -> bool:
        return low_db <= snr_db(UNITS[unit](typical, noise_w)) <= high_db

    is_complex = trace.stored_dtype.kind == "c"
    if 0.1 < typical < 10:
        cause = "They look like fading of mean 1 with no path loss: multiply them by each link's path gain"
    elif snr_db(typical) < low_db and is_complex:
        cause = "They look like powers stored as complex numbers, which are taken for amplitudes: save their real part"
    elif snr_db(typical) < low_db:
        cause = "They may have been squared twice, or have had the path loss applied twice"
    elif is_complex:
        cause = "They may have been divided by the noise or normalised: undo that"
    elif typical < 1 and explains("amplitude"):
        cause = "They look like amplitudes: say channels_unit='amplitude'"
    elif trace.peak < 400 and explains("loss_db"):
        cause = "They look like path losses in dB: say channels_unit='loss_db'"
    elif explains("over_noise"):
        cause = "They look like gains divided by the noise: say channels_unit='over_noise'"
    else:
        cause = f"Say what they are with channels_unit, one of {', '.join(UNITS)}"
    raise ValueError(
        f"channels give a median SNR of {snr_db(typical):.0f} dB, where this network's model gives {model_db:.0f}. "
        f"{cause}. If they are right as they are, say channels_unit={'amplitude' if is_complex else 'power'!r}"
    )


def check_order(levels: Levels, model: Callable[[], Levels], home: np.ndarray) -> None:
    """Refuse a trace whose users hear other cells much better than `home` `[K]`, the ones that would serve them."""
    own = (slice(None), home, np.arange(len(home)))
    found_db = (all_found_db := _shortfalls_db(levels))[own]
    if found_db.mean() <= _USUAL_SHORTFALL_DB:
        return
    model_db = (all_model_db := _shortfalls_db(model()))[own]
    # Over P independent placements of the users, the variance from slot to slot is 1 - 1 / P of the model's.
    varying = all_found_db.var(axis=0).mean() / max(all_model_db.var(axis=0).mean(), 1e-9)
    users = len(home) / max(1 - varying, 1 / _MOST_PLACEMENTS)
    if found_db.mean() > model_db.mean() + model_db.std() * (_SIGMAS / math.sqrt(users) + _SKEW / users):
        raise ValueError(
            f"{np.mean(found_db > 0):.0%} of the users in channels hear another cell better than their own, where "
            f"this network's model has {np.mean(model_db > 0):.0%}. They are probably not numbered cell by cell: sort "
            "them, or say association='strongest'. If the order is right as it is, say association='drop'"
        )


def _shortfalls_db(levels: Levels) -> np.ndarray:
    """`[slots, M, K]`: how much weaker a cell is than the user's best. It is 0 for a user that hears none."""
    levels_db = 10 * np.log10(np.maximum(levels, 1e-300))
    return np.minimum(levels_db.max(axis=1, keepdims=True) - levels_db, _MOST_SHORTFALL_DB)


def _median(gains: np.ndarray) -> float:
    return float(np.exp(np.median(np.log(np.maximum(gains, 1e-300)))))
