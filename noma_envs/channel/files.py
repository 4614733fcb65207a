"""Finding an array in a NumPy, MATLAB or HDF5 file. Nothing is unpickled."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np
from scipy.io import loadmat

from noma_envs import checks

Shape = tuple[int, ...]

_NUMBERS = "fciu"
_MOST_LISTED = 12


class _Stored(NamedTuple):
    """An array of numbers that may not have been read yet."""

    shape: Shape
    read: Callable[[], np.ndarray]


_Contents = dict[str, _Stored]


def read_array(path: Path, variable: str | None, fits: Callable[[Shape], bool]) -> np.ndarray:
    """The array named `variable`. Without a name it is "gains", the only array, or the only one whose shape `fits`."""
    checks.choice("channels file type", path.suffix.lower(), (".npy", ".npz", ".mat", ".h5", ".hdf5"))
    try:
        with _contents(path) as contents:
            name = _chosen(contents, variable, fits)
            if name in contents:
                return contents[name].read()
    except Exception as error:  # a damaged file raises whatever its parser trips over
        raise ValueError(f"cannot read channels from {path}: {error}") from error
    if not contents:
        raise ValueError(f"cannot read channels from {path}: it holds no array of numbers")
    names = sorted(contents, key=lambda name: (not fits(contents[name].shape), len(name)))
    listed = ", ".join(f"{name} {list(contents[name].shape)}" for name in names[:_MOST_LISTED])
    listed += f" and {len(names) - _MOST_LISTED} more" if len(names) > _MOST_LISTED else ""
    if variable is not None:
        raise ValueError(f"channels_variable is {variable!r}, but the arrays in {path} are {listed}")
    raise ValueError(
        f"{path} holds {listed}: say which are the gains with channels_variable, and their order with channels_axes"
    )


def _chosen(contents: _Contents, variable: str | None, fits: Callable[[Shape], bool]) -> str | None:
    if variable is not None:
        return variable if variable in contents else variable.strip("/").replace("/", ".")
    names = list(contents) if len(contents) == 1 else [name for name, one in contents.items() if fits(one.shape)]
    return "gains" if "gains" in contents else names[0] if len(names) == 1 else None


@contextmanager
def _contents(path: Path) -> Iterator[_Contents]:
    suffix = path.suffix.lower()
    with path.open("rb") as file:
        if suffix in (".npy", ".npz"):
            loaded = np.load(file, allow_pickle=False)
            yield _in_memory("gains", loaded) if isinstance(loaded, np.ndarray) else _in_archive(loaded)
        elif suffix == ".mat" and not h5py.is_hdf5(path):
            variables = {name: value for name, value in loadmat(file).items() if not name.startswith("__")}
            yield _merged(_in_memory(name, value) for name, value in variables.items())
        else:
            with h5py.File(path, "r") as root:
                yield _merged(_in_hdf5(name, node) for name, node in root.items() if not name.startswith("#"))


def _in_archive(archive: Any) -> _Contents:
    """An `.npz`, by its members' headers. Text and pickled objects are passed over unread."""
    contents = {}
    for member in archive.zip.namelist():
        if member.endswith(".npy"):
            with archive.zip.open(member) as file:
                first_format = np.lib.format.read_magic(file) == (1, 0)
                header = np.lib.format.read_array_header_1_0 if first_format else np.lib.format.read_array_header_2_0
                shape, _, dtype = header(file)
            if dtype.kind in _NUMBERS:
                contents[member.removesuffix(".npy")] = _Stored(shape, partial(archive.__getitem__, member))
    return contents


def _in_memory(name: str, value: Any) -> _Contents:
    """SciPy gives a struct as a record array, and a cell as an array of objects."""
    if not isinstance(value, np.ndarray):
        return {}
    if fields := value.dtype.names:
        return _merged(_in_container(name, value[field], _in_memory, f".{field}") for field in fields)
    if value.dtype == object:
        return _in_container(name, value, _in_memory)
    return {name: _Stored(value.shape, lambda: value)} if value.dtype.kind in _NUMBERS else {}


def _in_hdf5(name: str, node: Any, field: str = "") -> _Contents:
    """MATLAB v7.3 is HDF5 with the axes reversed. Its structs are groups, and its cells hold references."""
    if isinstance(node, h5py.Group):
        return _merged(_in_hdf5(name + field, child, f".{key}") for key, child in node.items())
    if not isinstance(node, h5py.Dataset) or node.shape is None or "MATLAB_empty" in node.attrs:
        return {}
    matlab_class = node.attrs.get("MATLAB_class")
    if h5py.check_ref_dtype(node.dtype):  # without a class, it is one field of an array of structs
        where = (name, field) if matlab_class is None else (name + field, "")
        return _in_container(where[0], node[()].T, lambda item, link: _in_hdf5(item, node.file[link]), where[1])
    split_complex = node.dtype.names == ("real", "imag")
    if matlab_class in (b"char", b"logical") or not (split_complex or node.dtype.kind in _NUMBERS):
        return {}

    def read() -> np.ndarray:
        if split_complex:
            part = np.result_type(node.dtype["real"], np.float32)
            values = node.astype([("real", part), ("imag", part)])[...].view(np.result_type(part, np.complex64))
        else:
            values = node[...]
        return values if matlab_class is None else values.T

    return {name + field: _Stored(node.shape if matlab_class is None else node.shape[::-1], read)}


def _in_container(name: str, items: np.ndarray, search: Callable[[str, Any], _Contents], field: str = "") -> _Contents:
    """A cell's items as `name{1}`, or a `field` of an array of structs as `name(1).field`, numbered as MATLAB does.

    Items of one shape also stand together, without a number, as one array with the container's axes first.
    """
    found = [search(field, item) for item in items.ravel("F")]
    template = "{{{}}}" if not field else "({})" if len(found) > 1 else ""
    contents = {
        name + template.format(number) + rest: stored
        for number, inside in enumerate(found, 1)
        for rest, stored in inside.items()
    }
    for rest, first in found[0].items() if len(found) > 1 else ():
        if all(rest in inside and inside[rest].shape == first.shape for inside in found):
            shape = (*items.shape, *first.shape)
            contents[name + rest] = _Stored(shape, partial(_stacked, [inside[rest] for inside in found], items.shape))
    return contents


def _stacked(items: list[_Stored], container: Shape) -> np.ndarray:
    stack = np.stack([item.read() for item in items], axis=-1)
    stack = stack.reshape(*items[0].shape, *container[::-1])
    return np.moveaxis(stack, range(-1, -len(container) - 1, -1), range(len(container)))


def _merged(parts: Iterator[_Contents]) -> _Contents:
    return {name: stored for part in parts for name, stored in part.items()}
