"""What a keyword's value stands as in stored files, so that two problems never share a name."""

import hashlib
from typing import Any

import numpy as np


def identify(value: Any) -> Any:
    """A JSON value for a keyword's value."""
    if isinstance(value, np.ndarray):
        return f"sha256:{hashlib.sha256(value.tobytes()).hexdigest()[:16]}"
    if callable(value):
        return f"{getattr(value, '__module__', '')}:{getattr(value, '__qualname__', type(value).__qualname__)}"
    return list(value) if isinstance(value, tuple) else value
