"""Keeping a worker's whole output in its job's folder, even if the worker crashes.

A worker's standard output and error go to a spool file on its node, at the level of file
descriptors, so that what CUDA or a signal handler prints is caught too. A thread copies the spool
into the run folder. After a crash, the driver fetches the last lines from the node.
"""

import os
import socket
import sys
import tempfile
import threading
import traceback
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from coalray.store.folder import Folder, StorageError
from coalray.store.layout import LOGS

_COPY_SECONDS = 10
_FETCH_SECONDS = 30
_STDOUT, _STDERR = 1, 2


def new_log_name() -> str:
    """Return a name that sorts by time, and that no other try at any job has."""
    return f"{datetime.now(UTC):%Y%m%dT%H%M%SZ}-{uuid.uuid4().hex[:12]}"


def cause_of(error: BaseException) -> str:
    """Return the one line that names a worker's own exception, out of Ray's nested tracebacks."""
    inner = next(iter(getattr(error, "worker_failures", {}).values()), error)
    lines = [line for line in str(inner).splitlines() if line.strip() and not line[0].isspace()]
    named = [line for line in lines if line.partition(":")[0].endswith("Error")]
    return (named or lines or [type(inner).__name__])[-1]


@dataclass(frozen=True)
class Log:
    """The log files of one command's tries at one job."""

    job_folder: Folder
    name: str = field(default_factory=new_log_name)

    @property
    def folder(self) -> Folder:
        return self.job_folder / LOGS

    @contextmanager
    def capture(self, rank: int = 0) -> Iterator[None]:
        """Capture this worker's output, and the traceback of any exception that ends the block.

        After a failure the spool stays on the node, so that a restarted worker appends to it.
        """
        spool = self._spool(f"{self.name}-{socket.gethostname()}-rank{rank}.log")
        with ExitStack() as cleanup:
            cleanup.callback(spool.unlink)
            with _redirected(spool) as original, _Copier(spool, self.folder, original):
                try:
                    yield
                except Exception:
                    traceback.print_exc()
                    cleanup.pop_all()
                    raise

    def write_failure(self, error: BaseException | str) -> str | None:
        """Join the workers' output and the error in one file, and return that file's address."""
        fetches = [
            _fetch_spools.options(
                scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
            ).remote(self)
            for node in ray.nodes()
            if node["Alive"]
        ]
        ray.wait(fetches, num_returns=len(fetches), timeout=_FETCH_SECONDS)
        ending = error if isinstance(error, str) else "".join(traceback.format_exception(error))
        name = f"{self.name}-failure.log"
        try:
            parts = [
                f"==> {file} <==\n".encode() + self.folder.read(file)
                for file in self.folder.files()
                if file.startswith(self.name)
            ]
            self.folder.write(name, b"\n".join([*parts, f"==> driver <==\n{ending}\n".encode()]))
        except StorageError:
            return None
        return f"{self.folder}/{name}"

    def _spool(self, name: str) -> Path:
        return Path(tempfile.gettempdir(), f"coalray-{name}")


@ray.remote(num_cpus=0)
def _fetch_spools(log: Log) -> None:
    for spool in Path(tempfile.gettempdir()).glob(f"coalray-{log.name}-*"):
        log.folder.write(spool.name.removeprefix("coalray-"), spool.read_bytes())
        spool.unlink()


@contextmanager
def _redirected(spool: Path) -> Iterator[int]:
    """Send both standard streams to the spool, and yield a copy of the former error stream."""
    originals = {stream: os.dup(stream) for stream in (_STDOUT, _STDERR)}
    target = os.open(spool, os.O_WRONLY | os.O_CREAT | os.O_APPEND | os.O_NOFOLLOW, 0o600)
    try:
        for stream in originals:
            os.dup2(target, stream)
        yield originals[_STDERR]
    finally:
        for stream, original in originals.items():
            os.dup2(original, stream)
            os.close(original)
        os.close(target)


class _Copier(threading.Thread):
    """Copies a growing spool to the run folder, and to the stream that Ray's dashboard shows."""

    def __init__(self, spool: Path, folder: Folder, echo: int) -> None:
        super().__init__(daemon=True)
        self._spool, self._folder, self._echo = spool, folder, echo
        self._copied, self._ended = spool.stat().st_size, threading.Event()

    def __enter__(self) -> None:
        self.start()

    def __exit__(self, *_: object) -> None:
        sys.stdout.flush()
        sys.stderr.flush()
        self._ended.set()
        self.join()

    def run(self) -> None:
        while not self._ended.wait(_COPY_SECONDS):
            self._copy()
        self._copy()

    def _copy(self) -> None:
        text = self._spool.read_bytes()
        if len(text) > self._copied:
            with suppress(StorageError):  # A store that is down must not end the training.
                self._folder.write(self._spool.name.removeprefix("coalray-"), text)
                os.write(self._echo, text[self._copied :])
                self._copied = len(text)
