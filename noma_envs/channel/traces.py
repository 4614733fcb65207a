"""Gains that a user supplies, as an array or a file."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from noma_envs import checks


def checked_gains(name: str, value: Any, shape: tuple[int, ...], high: float) -> np.ndarray:
    """A float32 copy of linear power gains."""
    found = np.asarray(value)
    if found.dtype.kind == "c":
        raise TypeError(f"{name} are complex: pass power gains, abs(h) ** 2")
    if found.dtype.kind in "fi" and found.size and found.min() < 0:
        raise ValueError(f"{name} hold negative values, probably dB: pass linear power gains, 10 ** (dB / 10)")
    return checks.non_negative(name, found, shape, high)


def load_trace(source: Any, axes: dict[str, int], high: float) -> np.ndarray:
    """Read and check `channels=`: any number of slots, each with the named `axes`."""
    trace = _read(Path(source)) if isinstance(source, str | os.PathLike) else np.asarray(source)
    if trace.shape[1:] != tuple(axes.values()) or len(trace) == 0:
        wanted = ", ".join(f"{size} {name}" for name, size in axes.items())
        raise ValueError(f"channels must have the shape [slots, {wanted}], not {list(trace.shape)}")
    trace = checked_gains("channels", trace, trace.shape, high)
    trace.flags.writeable = False
    return trace


def _read(path: Path) -> np.ndarray:
    suffix = path.suffix.lower()
    checks.choice("channels file type", suffix, (".npy", ".npz", ".mat"))
    try:
        with path.open("rb") as file:
            if suffix == ".mat":
                from scipy.io import loadmat

                content = {name: value for name, value in loadmat(file).items() if not name.startswith("__")}
            else:
                loaded = np.load(file, allow_pickle=False)
                content = {"gains": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    except NotImplementedError as error:
        raise ValueError(f"{path} is a MATLAB v7.3 file: save it with save(..., '-v7')") from error
    except Exception as error:  # a damaged file raises whatever its parser trips over
        raise ValueError(f"cannot read channels from {path}: {error}") from error
    if len(content) != 1 and "gains" not in content:
        raise ValueError(f"{path} holds {sorted(content)}: keep one array, or name the right one 'gains'")
    return np.asarray(content.get("gains", next(iter(content.values()))))
