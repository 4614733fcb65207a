"""What a keyword's value stands as in stored files, so that two problems never share a name.

Numbers, text and sequences of them are stored as they are. Any other value gets a stand-in, from which a file cannot
rebuild it: `sha256:digest` for a trace, and `module:name#digest` for a function or an object. Files of release 0.1.0
have the latter without its digest.
"""

import hashlib
import re
from typing import Any

import numpy as np

from noma_envs.fingerprint import fingerprint, label

_STAND_IN = re.compile(r"sha256:\w+|([^\W\d][\w.-]*)?:([^\W\d]|<)[\w.<>]*(#.*)?", re.DOTALL)


def identify(value: Any) -> Any:
    """A JSON value for a keyword's value, the same in every process.

    An object whose `identity` is a string is known by that, and not by its code and state.
    """
    if isinstance(own := getattr(value, "identity", None), str):
        return own if _STAND_IN.fullmatch(own) else f"{label(value)}#{own}"
    if isinstance(value, np.ndarray) and value.ndim > 2:  # a trace, whose shape the other keywords fix
        return f"sha256:{hashlib.sha256(np.ascontiguousarray(value).data).hexdigest()[:16]}"
    if isinstance(value, np.ndarray | np.generic):
        return identify(value.tolist())
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if type(value) in (tuple, list):
        return [identify(item) for item in value]
    if type(value) is dict and all(isinstance(key, str) for key in value):
        return {key: identify(item) for key, item in value.items()}
    return f"{label(value)}#{fingerprint(value)}"


def rebuildable(stored: Any) -> bool:
    """Whether what `identify` gave can be passed as the keyword's value again."""
    if isinstance(stored, list | dict):
        return all(map(rebuildable, stored.values() if isinstance(stored, dict) else stored))
    return not (isinstance(stored, str) and _STAND_IN.fullmatch(stored))


def may_be_same(stored: Any, identity: Any) -> bool:
    """Whether nothing tells two identities apart. A stand-in that was stored without a digest has only its name."""
    return stored == identity or (isinstance(identity, str) and stored == identity.partition("#")[0])
