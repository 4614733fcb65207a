"""Digests of source files, so that edited code never meets its old results."""

import ast
import hashlib
import importlib.util
from collections.abc import Iterable, Iterator
from functools import cache
from importlib.machinery import ModuleSpec
from pathlib import Path

import noma_envs
from noma_envs.fingerprint import is_users


def files_digest(paths: Iterable[Path]) -> str:
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()[:12]


@cache
def own_code() -> str:
    """A digest of the environments' and the agents' source."""
    folders = Path(noma_envs.__file__).parent, Path(__file__).parent
    return files_digest(path for folder in folders for path in sorted(folder.rglob("*.py")))


def source_digest(name: str) -> list[str]:
    """For `module:object`, a digest of the module's file, and one of the user's files that it imports, at any depth."""
    if ":" not in name:
        return []
    module = name.partition(":")[0]
    files: dict[str, Path] = {}
    waiting = [module]
    while waiting:
        one = waiting.pop()
        if one not in files and (spec := _spec(one)) and spec.origin and spec.has_location:
            files[one] = Path(spec.origin)
            waiting += [other for other in _imports(spec) if is_users(other) or _package(other) == _package(module)]
    own = [files.pop(module)] if module in files else []
    return [files_digest(own), files_digest(files[one] for one in sorted(files))]


def _package(module: str) -> str:
    return module.partition(".")[0]


def _spec(module: str) -> ModuleSpec | None:
    try:
        return importlib.util.find_spec(module)
    except (ImportError, ValueError):  # a member of a module, or an optional one
        return None


def _imports(spec: ModuleSpec) -> Iterator[str]:
    """The names in a module's import statements that may be modules, and its own package."""
    if spec.parent:
        yield spec.parent
    if not str(spec.origin).endswith(".py"):
        return
    for node in ast.walk(ast.parse(Path(str(spec.origin)).read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and (spec.parent or not node.level):
            base = importlib.util.resolve_name("." * node.level + (node.module or ""), spec.parent)
            yield from (base, *(f"{base}.{alias.name}" for alias in node.names))
