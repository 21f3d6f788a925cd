"""One command at a time on a folder in a bucket, which has no locks.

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

from coalray.data.s3 import PreconditionError, S3Folder
from coalray.data.storage import LOCK, StorageError, in_use
from coalray.errors import StageError

BEAT_SECONDS = 2.0
SILENCE_SECONDS = 15.0


@contextmanager
def lease(folder: S3Folder, say: Callable[[str], None]) -> Iterator[None]:
    holder = _Holder(folder)
    if not holder.write(_wait_out(folder, say)):
        raise in_use(folder)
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
    """The ETag of a dead holder's object, or None if there is no object."""
    try:
        etag, deadline = folder.get(LOCK)["ETag"], time.monotonic() + SILENCE_SECONDS
        say(f"Waiting up to {SILENCE_SECONDS:g} s, to see whether another command still runs here.")
        while time.monotonic() < deadline:
            time.sleep(BEAT_SECONDS / 2)
            if folder.get(LOCK)["ETag"] != etag:
                raise in_use(folder)
    except FileNotFoundError:
        return None
    return etag


class _Holder(threading.Thread):
    def __init__(self, folder: S3Folder) -> None:
        super().__init__(daemon=True)
        self._folder, self._etag, self._released = folder, "", threading.Event()
        self._mark = uuid.uuid4().hex.encode()
        self.lost = False

    def write(self, over: str | None) -> bool:
        """Whether the object is ours afterwards."""
        condition = {"IfMatch": over} if over else {"IfNoneMatch": "*"}
        try:
            self._etag = self._folder.put(LOCK, self._mark + b" %d" % time.time_ns(), **condition)
        except (PreconditionError, FileNotFoundError):
            # A write whose reply was lost is sent again, and then loses to itself.
            with suppress(FileNotFoundError):
                if (found := self._folder.get(LOCK))["Body"].startswith(self._mark):
                    self._etag = found["ETag"]
                    return True
            return False
        return True

    def run(self) -> None:
        while not self.lost and not self._released.wait(BEAT_SECONDS):
            with suppress(StorageError):
                self.lost = not self.write(self._etag)
        if not self._released.is_set():
            _thread.interrupt_main(signal.SIGTERM)  # a background command ignores SIGINT

    def release(self) -> None:
        """With the store down, the object is left for the next command to wait out."""
        self._released.set()
        self.join(BEAT_SECONDS)
        if not self.lost and not self.is_alive():
            with suppress(StorageError, FileNotFoundError):
                if self._folder.reach().read(LOCK).startswith(self._mark):
                    self._folder.remove(LOCK)
