"""Independent pieces of work, on local processes or a Dask cluster.

A piece returns its files as bytes, and only the calling process writes them, so workers need no shared disk.
"""

import multiprocessing
import os
import signal
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor, ProcessPoolExecutor, as_completed
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, Self

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from noma_agents.storage import write_atomically
from noma_envs import checks


class Work(Protocol):
    @property
    def path(self) -> Path:
        """The file whose presence means that the work is done."""

    def __call__(self, local: bool) -> dict[Path, bytes]:
        """Do the work. Only if `local` may it keep checkpoints beside `path`."""


@dataclass
class Workers:
    workers: int | None = None
    """Local processes. By default, one for each core."""
    scheduler: str | None = None
    """The address of a Dask scheduler, to use instead."""

    def __post_init__(self) -> None:
        self._stack, self._depth = ExitStack(), 0
        self._open: Executor | None = None

    def __enter__(self) -> Self:
        """Inside `with`, the workers that the first work starts serve all later work too."""
        self._depth += 1
        return self

    def __exit__(self, *error: Any) -> None:
        self._depth -= 1
        if not self._depth:
            self._open = None
            self._stack.__exit__(*error)

    def finish(self, work: Sequence[Work]) -> dict[Path, str]:
        """Do what is not done yet. A failure stops nothing else. Returns each failure's message."""
        left = list({one.path: one for one in work if not one.path.exists()}.values())
        failures: dict[Path, str] = {}
        if not left:
            return failures
        console = Console(stderr=True)
        progress = Progress(*Progress.get_default_columns()[:2], MofNCompleteColumn(), console=console, transient=True)
        with self, progress:
            executor = self._open = self._open or self._stack.enter_context(self._executor())
            bar = progress.add_task("jobs", total=len(left))
            futures = {executor.submit(_perform, one, self.scheduler is None): one for one in left}
            for future in as_completed(futures):
                path = futures.pop(future).path
                try:
                    files = future.result()
                except Exception as error:
                    failures[path] = f"{type(error).__name__}: {error}"
                    console.print(f"{path.stem} failed: {failures[path]}", markup=False, highlight=False)
                else:
                    for target in sorted(files, key=lambda target: target == path):
                        write_atomically(target, files[target])
                progress.advance(bar)
        return failures

    @contextmanager
    def _executor(self) -> Iterator[Executor]:
        if self.scheduler is not None:
            try:
                from distributed import Client
            except ImportError as error:
                raise ValueError("--scheduler needs Dask: install the `cluster` extra") from error
            with Client(self.scheduler, set_as_default=False) as client:
                yield client.get_executor(pure=False)
            return
        count = (os.cpu_count() or 1) if self.workers is None else checks.integer("workers", self.workers, 1)
        context = multiprocessing.get_context("spawn")
        stop, keep_alive = context.Pipe(duplex=False)
        pool = ProcessPoolExecutor(count, context, _follow_parent, (stop,))
        try:
            yield pool
        except BaseException:
            keep_alive.close()
            raise
        finally:
            pool.shutdown(cancel_futures=True)


def _follow_parent(stop: "multiprocessing.connection.Connection") -> None:
    """A worker leaves Ctrl-C to its parent, and ends when the parent closes the pipe or dies."""

    def watch() -> None:
        stop.poll(None)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


def _perform(work: Work, local: bool) -> dict[Path, bytes]:
    import torch

    torch.set_num_threads(1)  # results then do not depend on the worker's cores
    return work(local)
