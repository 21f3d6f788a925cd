"""Writes to standard output and standard error, whose readers may stall or go away.

Both are written without Python's buffers. A thread that is stuck in one of those holds its lock,
and the interpreter could then not exit.
"""

import os
import queue
import threading
from contextlib import suppress

from coalray.video.events import Event
from coalray.video.outputs.delivery import ClosedError, OutageError

_STDOUT, _STDERR = 1, 2
_MAX_MESSAGES = 1000
_FLUSH_SECONDS = 2


class StandardOutput:
    key, title = "stdout", "Standard output"

    def __init__(self) -> None:
        self._cut_short = False

    def send(self, event: Event) -> None:
        # A failed write may have left half a line, which must not run into this one.
        start = "\n" if self._cut_short else ""
        line = f"{start}{event.to_json()}\n".encode()
        try:
            while line:
                line = line[os.write(_STDOUT, line) :]
                self._cut_short = bool(line)
        except BrokenPipeError as error:
            raise ClosedError from error
        except OSError as error:
            raise OutageError(f"cannot be written: {error.strerror}") from error

    def beat(self, heartbeat: Event) -> None:
        """Write it like any event. A pipe that holds it up would hold up the next line too."""
        self.send(heartbeat)

    def close(self) -> None:
        """Leave it open, for it is the process's own."""


class Messages:
    """Prints messages on standard error from a thread, and drops them if too many are waiting."""

    def __init__(self) -> None:
        self._waiting: queue.Queue[str | None] = queue.Queue(_MAX_MESSAGES)
        self._thread = threading.Thread(target=self._print, daemon=True)
        self._thread.start()

    def say(self, text: str) -> None:
        with suppress(queue.Full):
            self._waiting.put_nowait(text)

    def close(self) -> None:
        with suppress(queue.Full):
            self._waiting.put_nowait(None)
        self._thread.join(_FLUSH_SECONDS)

    def _print(self) -> None:
        for text in iter(self._waiting.get, None):
            with suppress(OSError):
                os.write(_STDERR, f"{text}\n".encode(errors="backslashreplace"))
