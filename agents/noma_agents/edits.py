"""Words for a user's part or function that is no longer what a stored file was made with."""

from typing import Any

from noma_envs.identity import rebuildable


def edit_between(stored: Any, identity: Any) -> str:
    """If two values of a keyword differ only in their digests, what to say in place of those. Otherwise nothing."""
    before, now = (value if isinstance(value, list) else [value] for value in (stored, identity))
    if len(before) != len(now):
        return ""
    names = []
    for pair in (pair for pair in zip(before, now, strict=True) if pair[0] != pair[1]):
        if not all(isinstance(one, str) and "#" in one and not rebuildable(one) for one in pair):
            return ""
        old, new = (one.partition("#")[0] for one in pair)
        if old != new:
            return ""
        names.append(old)
    if not names:
        return ""
    return f"another version of {' and '.join(names)}: its code or its values have changed, or Python's version has"
