"""Compiled kernels are cached, and no state of the cache stops a program."""

import errno
import importlib.util
import os
import subprocess
import sys

import numba
import pytest

from noma_envs.cache import cache_root

SOURCE = "from noma_envs.jit import small_kernel\n\n@small_kernel\ndef double(x):\n    return 2 * x\n"


@pytest.fixture
def fresh_kernel(tmp_path, monkeypatch):
    """Gives the kernel as a new process would find it."""
    (tmp_path / "doubling.py").write_text(SOURCE)
    monkeypatch.delenv("NUMBA_CACHE_LOCATOR_CLASSES", raising=False)
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    numba.config.reload_config()

    def load():
        spec = importlib.util.spec_from_file_location("doubling", tmp_path / "doubling.py")
        monkeypatch.setitem(sys.modules, "doubling", module := importlib.util.module_from_spec(spec))
        spec.loader.exec_module(module)
        return module.double

    yield load
    monkeypatch.undo()
    numba.config.reload_config()


DAMAGE = {
    "emptied": lambda content: b"",
    "cut short": lambda content: content[: len(content) // 2],
    "a block of zeros": lambda content: content[:300] + bytes(100) + content[400:],
}


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_cache_is_mended(fresh_kernel, tmp_path, suffix, damage):
    fresh_kernel()(1)
    (path,) = tmp_path.glob(f"cache/**/*.{suffix}")
    path.write_bytes(DAMAGE[damage](path.read_bytes()))
    for hits in (0, 1):
        double = fresh_kernel()
        assert double(21) == 42 and double.stats.cache_hits.total() == hits


def test_one_signatures_code_is_not_taken_for_anothers(fresh_kernel, tmp_path):
    double = fresh_kernel()
    double(1), double(1.0)
    for_integers, for_floats = sorted(tmp_path.glob("cache/**/*.nbc"))
    for_floats.write_bytes(for_integers.read_bytes())
    assert fresh_kernel()(0.75) == 1.5


def test_a_full_disk_does_not_stop_a_kernel(fresh_kernel, monkeypatch):
    def full(*paths):
        raise OSError(errno.ENOSPC, "No space left on device")

    double = fresh_kernel()
    monkeypatch.setattr(os, "replace", full)
    assert double(21) == 42


def test_a_home_that_cannot_be_written(tmp_path):
    (tmp_path / "doubling.py").write_text(SOURCE)
    (tmp_path / "home").touch()  # not even root can make a folder in a file
    (tmp_path / "tmp").mkdir()
    kept = {key: value for key, value in os.environ.items() if not key.startswith(("NUMBA", "XDG", "MPLCONFIG"))}
    program = "import doubling, noma_bench.cli as cli; cli.main(['list']); import noma_bench.plots; doubling.double(1)"
    ended = subprocess.run(
        [sys.executable, "-c", program],
        env=kept | {"HOME": str(tmp_path / "home"), "TMPDIR": str(tmp_path / "tmp")},
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert (ended.returncode, ended.stderr) == (0, "") and list(tmp_path.glob("tmp/noma-envs-*/**/doubling*.nbc"))


def test_a_temporary_folder_that_others_can_write_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    (tmp_path / "file").touch()
    cache_root(str(tmp_path / "file" / "cache")).chmod(0o777)
    with pytest.raises(PermissionError, match="others can write"):
        cache_root(str(tmp_path / "file" / "cache"))
