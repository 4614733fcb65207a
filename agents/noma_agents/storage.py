"""Files that survive a kill, and say what they are."""

import hashlib
import json
import os
import uuid
from importlib.metadata import version
from pathlib import Path
from typing import Any

from noma_agents.sources import own_code
from noma_envs.cache import cache_root

SHIPPED = Path(__file__).parent / "shipped"

_PACKAGES = ("noma-envs", "numpy", "numba", "gymnasium", "pettingzoo", "torch", "stable-baselines3")


def write_atomically(path: Path, content: bytes) -> None:
    """After a kill or a full disk, `path` holds either what it held before or all of `content`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def stamped(kind: str, format_version: int, content: dict[str, Any]) -> str:
    """JSON that names its format, with one top-level key to a line."""
    items = {"format": f"noma-{kind}", "format_version": format_version, **content}.items()
    return "{\n" + ",\n".join(f"{json.dumps(k)}: {json.dumps(v, separators=(',', ':'))}" for k, v in items) + "\n}\n"


def unstamped(kind: str, format_version: int, text: str | bytes, source: Path) -> dict[str, Any]:
    """The inverse of `stamped`, for this version or an older one. Refuses a damaged, foreign or newer file."""
    try:
        content = json.loads(text)
    except ValueError as error:
        raise ValueError(f"{source} is damaged, or is not a noma-envs {kind} file: {error}") from error
    if not isinstance(content, dict) or content.pop("format", None) != f"noma-{kind}":
        raise ValueError(f"{source} is not a noma-envs {kind} file")
    if (found := content.pop("format_version", None)) not in range(1, format_version + 1):
        raise ValueError(
            f"{source} has {kind} format {found}, and this release reads {format_version}: upgrade noma-envs"
        )
    return content


def digest(content: Any) -> str:
    """A short name for bytes or a JSON value."""
    data = content if isinstance(content, bytes) else json.dumps(content, sort_keys=True).encode()
    return hashlib.sha256(data).hexdigest()[:12]


def cache_folder(name: str) -> Path:
    """For results that can be recomputed, and are whenever our code changes. `NOMA_CACHE` moves it."""
    root = cache_root(os.environ.get("NOMA_CACHE"))
    return root / version("noma-envs") / own_code() / name


def versions() -> dict[str, str]:
    return {package: version(package) for package in _PACKAGES}
