"""float32 functions that vectorise inside kernels. A call to the C library's would keep the whole loop scalar."""

from typing import Any

import numpy as np

from noma_envs.jit import formula

ZERO: Any = np.float32(0)
HALF: Any = np.float32(0.5)
ONE: Any = np.float32(1)
TWO: Any = np.float32(2)
TINY: Any = np.float32(1e-30)  # keeps 0 / 0 at 0
LN2 = np.float32(np.log(2))

_SQRT_HALF_BITS = 0x3F3504F3
_ATANH = tuple(np.float32(2 / n) for n in (3, 5, 7, 9))
_SIN = tuple(np.float32(c) for c in (-1 / 6, 1 / 120, -1 / 5040, 1 / 362880, -1 / 39916800))
_COS = tuple(np.float32(c) for c in (-1 / 2, 1 / 24, -1 / 720, 1 / 40320, -1 / 3628800, 1 / 479001600))
_EXP = tuple(np.float32(1 / n) for n in (6, 24, 120, 720))
_PER_LN2 = np.float32(1 / np.log(2))
_PI = np.float32(np.pi)


@formula
def log(x: Any) -> Any:
    """Natural logarithm, to a relative 3e-7. With x = m 2^e and m near 1, ln m = 2 atanh((m - 1) / (m + 1)).

    Zero gives about -88.
    """
    shifted = np.int32(np.float32(x).view(np.int32) - _SQRT_HALF_BITS)
    exponent = np.float32(np.int32(shifted >> 23))
    mantissa = np.int32((shifted & 0x7FFFFF) + _SQRT_HALF_BITS).view(np.float32)
    s = (mantissa - ONE) / (mantissa + ONE)
    z = s * s
    return exponent * LN2 + s * (TWO + z * (_ATANH[0] + z * (_ATANH[1] + z * (_ATANH[2] + z * _ATANH[3]))))


@formula
def log1p(x: Any) -> Any:
    """ln(1 + x). The second term restores what rounding 1 + x lost."""
    rounded = ONE + x
    return log(rounded) + (x - (rounded - ONE)) / rounded


@formula
def exp(x: Any) -> Any:
    """e^x for x from -87 to 88, to a relative 1e-5: 2^n times a Taylor series in the remainder."""
    n = np.floor(x * _PER_LN2 + HALF)
    r = x - n * LN2
    series = ONE + r * (ONE + r * (HALF + r * (_EXP[0] + r * (_EXP[1] + r * (_EXP[2] + r * _EXP[3])))))
    return series * np.int32((np.int32(n) + 127) << 23).view(np.float32)


@formula
def unit_phasor(u: Any) -> tuple[Any, Any]:
    """Cosine and sine of 2 pi (u - 1/2) for u in [0, 1], to 1e-6: Taylor series at half the angle, doubled."""
    x = _PI * (u - HALF)
    z = x * x
    sin = x + x * z * (_SIN[0] + z * (_SIN[1] + z * (_SIN[2] + z * (_SIN[3] + z * _SIN[4]))))
    cos = ONE + z * (_COS[0] + z * (_COS[1] + z * (_COS[2] + z * (_COS[3] + z * (_COS[4] + z * _COS[5])))))
    return cos * cos - sin * sin, TWO * sin * cos
