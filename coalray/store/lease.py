"""A lease that stands in for a lock on a folder in a bucket, since S3 has no locks.

The holder rewrites one object every few seconds, each time on condition that nobody else has. A
command that finds the object watches it: if it stops changing, its holder is dead.
"""

import _thread
import signal
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from coalray.errors import StageError
from coalray.store.folder import FolderInUseError, StorageError
from coalray.store.layout import LOCK
from coalray.store.s3 import PreconditionError, S3Folder

BEAT_SECONDS = 2.0
"""The holder rewrites the object this often."""
SILENCE_SECONDS = 15.0
"""A holder that has not rewritten it for this long is taken to be dead."""


@contextmanager
def lease(folder: S3Folder, say: Callable[[str], None]) -> Iterator[None]:
    holder = _Holder(folder)
    if not holder.write(_wait_out(folder, say)):
        raise FolderInUseError(folder)
    holder.start()
    try:
        yield
    except KeyboardInterrupt:
        if holder.lost:
            raise StageError(
                f"Another command took over {folder} while this one could not reach the store."
            ) from None
        raise
    finally:
        holder.release()


def _wait_out(folder: S3Folder, say: Callable[[str], None]) -> str | None:
    """Wait until any holder is known to be dead. Return its object's ETag, or None if absent."""
    try:
        etag = folder.get(LOCK)["ETag"]
        deadline = time.monotonic() + SILENCE_SECONDS
        say(f"Waiting up to {SILENCE_SECONDS:g} s, to see whether another command still runs here.")
        while time.monotonic() < deadline:
            time.sleep(BEAT_SECONDS / 2)
            if folder.get(LOCK)["ETag"] != etag:
                raise FolderInUseError(folder)
    except FileNotFoundError:
        return None
    return etag


class _Holder(threading.Thread):
    """Renews the lease, and interrupts the main thread if another command has taken it."""

    def __init__(self, folder: S3Folder) -> None:
        super().__init__(daemon=True)
        self._folder = folder
        self._etag = ""
        self._released = threading.Event()
        self._mark = uuid.uuid4().hex.encode()
        self.lost = False

    def write(self, over: str | None) -> bool:
        """Write the object if it still has the ETag `over`, and return whether it is now ours."""
        condition = {"IfMatch": over} if over else {"IfNoneMatch": "*"}
        try:
            self._etag = self._folder.put(LOCK, self._mark + b" %d" % time.time_ns(), **condition)
        except (PreconditionError, FileNotFoundError):
            # A write whose reply was lost is sent again, and fails because the first one arrived.
            with suppress(FileNotFoundError):
                found = self._folder.get(LOCK)
                if found["Body"].startswith(self._mark):
                    self._etag = found["ETag"]
                    return True
            return False
        return True

    def run(self) -> None:
        while not self.lost and not self._released.wait(BEAT_SECONDS):
            with suppress(StorageError):
                self.lost = not self.write(self._etag)
        if not self._released.is_set():
            _thread.interrupt_main(signal.SIGTERM)  # A background command ignores SIGINT.

    def release(self) -> None:
        """Remove the object. If the store is down, the next command waits the lease out."""
        self._released.set()
        self.join(BEAT_SECONDS)
        if not self.lost and not self.is_alive():
            with suppress(StorageError, FileNotFoundError):
                if self._folder.check_reachable().read(LOCK).startswith(self._mark):
                    self._folder.remove(LOCK)
