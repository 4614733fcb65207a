"""Where files that can be recomputed are kept."""

import os
import tempfile
from pathlib import Path

import platformdirs


def cache_root(chosen: str | None = None) -> Path:
    """A folder that can be written: `chosen`, or else the user's cache folder.

    Where that one is read-only, as on many clusters, a private folder among the temporary files stands in for it.
    """
    usual = Path(chosen).expanduser() if chosen else platformdirs.user_cache_path("noma-envs")
    return usual if is_writable(usual) else _private_temporary_folder()


def is_writable(folder: Path) -> bool:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return False
    return True


def _private_temporary_folder() -> Path:
    """Cached kernels are run, so nobody else may be able to put one there."""
    if not hasattr(os, "getuid"):  # Windows gives each user their own temporary files
        return Path(tempfile.gettempdir(), "noma-envs")
    folder = Path(tempfile.gettempdir(), f"noma-envs-{os.getuid()}")
    folder.mkdir(0o700, exist_ok=True)
    status = folder.lstat()
    if status.st_uid != os.getuid() or status.st_mode & 0o022:
        raise PermissionError(
            f"the cache folder is read-only, and others can write to {folder}: set XDG_CACHE_HOME to a folder of yours"
        )
    return folder
