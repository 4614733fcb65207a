"""How this project compiles code: the `kernel` and `formula` decorators.

Nothing uses `fastmath`, so results are bit-identical at every batch size. Kernels do no bounds checks: their
callers validate every shape and index first.
"""

import hashlib
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

import numba
import platformdirs
from numba.extending import register_jitable

F = TypeVar("F", bound=Callable[..., Any])

_compiled_modules: set[str] = set()
_numba_config: Any = numba.config


def formula(function: F) -> F:
    """Inline `function` into the kernels that call it. From Python it runs as written, on arrays or tensors."""
    _compiled_modules.add(function.__module__)
    return register_jitable(error_model="numpy", forceinline=True)(function)


def kernel(function: F) -> F:
    """Compile `function` on its first call, and keep the machine code on disk."""
    return _cached(function, nogil=True, _nrt=True)


def small_kernel(function: F) -> F:
    """A `kernel` that makes no arrays. It counts no references and releases no lock, so a call costs half as much."""
    return _cached(function, _nrt=False)


def _cached(function: F, **options: Any) -> F:
    """Numba drops a cached kernel only when the kernel's own file changes. The cache folder is therefore named after
    the text of every compiled module that the kernel's module imports.
    """
    _compiled_modules.add(function.__module__)
    chosen = _numba_config.CACHE_DIR
    root = Path(chosen) if chosen else platformdirs.user_cache_path("noma-envs") / "kernels"
    _numba_config.CACHE_DIR = str(root / _fingerprint(function.__module__))
    try:
        return numba.njit(cache=True, error_model="numpy", **options)(function)  # type: ignore[return-value]
    finally:
        _numba_config.CACHE_DIR = chosen


@cache
def _fingerprint(name: str) -> str:
    module = sys.modules[name]
    imported = {
        value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", None)
        for value in vars(module).values()
    }
    digest = hashlib.sha256(Path(str(module.__file__)).read_bytes() + str(_numba_config.BOUNDSCHECK).encode())
    for other in sorted((_compiled_modules & imported) - {name}):
        digest.update(_fingerprint(other).encode())
    return digest.hexdigest()[:16]
