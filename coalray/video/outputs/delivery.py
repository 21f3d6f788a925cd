"""Delivers stored events to one output, in order and from a thread of its own."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Protocol

from coalray.store.folder import StorageError
from coalray.video.events import Event
from coalray.video.history.database import Entry, History

Waiting = int | Entry
"""An event's number in the history, or the event itself if it could not be stored."""

_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.25, 2
_REOFFER_SECONDS = 60
"""How often an output that refuses events is offered one of them again."""


class OutageError(Exception):
    """The output takes nothing at present."""


class RefusalError(Exception):
    """The output does not take this event, but may take others."""


class ClosedError(Exception):
    """The output will never take anything again."""


class Output(Protocol):
    key: str
    """The output's name in the history, in heartbeats and in metrics."""
    title: str
    """The output's name in messages."""

    def send(self, event: Event) -> None:
        """Return once the receiver has the event, or raise one of the errors above."""

    def close(self) -> None: ...


class Delivery(threading.Thread):
    """An event leaves the history's outbox only after it was sent.

    So a kill loses nothing, and repeats at most the one event that was under way.
    """

    def __init__(
        self,
        output: Output,
        history: History,
        watch: str,
        late_after: float,
        say: Callable[[str], None],
    ) -> None:
        super().__init__(daemon=True)
        self.output = output
        self.closed = False
        self.failing_since: float | None = None
        self._history, self._watch, self._late_after, self._say = history, watch, late_after, say
        self._queue: deque[Waiting] = deque(history.waiting(watch, output.key))
        self._refused: deque[Waiting] = deque()
        """These stand aside, or one event that is never taken would block all the others."""
        self._reoffer_at = math.inf
        self._urgent: deque[tuple[float, Waiting]] = deque()
        """These are in the queue too, and go first until the time given, when they become late."""
        self._heartbeat: Event | None = None
        self._last_complaint: str | None = None
        self._ending = False
        self._changed = threading.Condition()

    @property
    def queued(self) -> int:
        return len(self._queue)

    @property
    def undelivered(self) -> int:
        return len(self._queue) + len(self._refused)

    def add(self, waiting: Waiting, urgent: bool) -> None:
        with self._changed:
            self._queue.append(waiting)
            if urgent and not self.closed:
                self._urgent.append((time.monotonic() + self._late_after, waiting))
            self._changed.notify()

    def beat(self, heartbeat: Event) -> None:
        """Send a heartbeat when no event waits. A newer heartbeat replaces one that is unsent."""
        with self._changed:
            self._heartbeat = heartbeat
            self._changed.notify()

    def end(self) -> None:
        """Let the thread close the output and end, as soon as no event is queued."""
        with self._changed:
            self._ending = True
            self._changed.notify()

    def run(self) -> None:
        pause = _FIRST_PAUSE_SECONDS
        while self._wait_for_work():
            try:
                self._send_next()
                self.failing_since, pause = None, _FIRST_PAUSE_SECONDS
            except ClosedError:
                self._complain("is closed. Alarms are still stored, and sent to any other output.")
                self.closed = True
                break
            except Exception as error:  # Nothing that a client library raises may end the thread.
                cause = (
                    error if isinstance(error, OutageError) else f"fails ({type(error).__name__})"
                )
                self._complain(f"{cause}. Its events wait in the history.")
                self.failing_since = self.failing_since or time.monotonic()
                time.sleep(pause)
                pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)
        self.output.close()

    def _wait_for_work(self) -> bool:
        with self._changed:
            while not (self._queue or self._ending or self._heartbeat or self._reoffer_is_due()):
                self._changed.wait(timeout=1)
            return bool(self._queue) or not self._ending

    def _reoffer_is_due(self) -> bool:
        return bool(self._refused) and time.monotonic() >= self._reoffer_at

    def _send_next(self) -> None:
        with self._changed:
            heartbeat = None
            if not self._queue:
                heartbeat, self._heartbeat = self._heartbeat, None
            while self._urgent and self._urgent[0][0] < time.monotonic():
                self._urgent.popleft()
            urgent = self._urgent[0][1] if self._urgent else None
        if heartbeat:
            try:
                self._send(Entry(heartbeat.time, heartbeat))
            except RefusalError as error:
                self._complain(f"{error} to a heartbeat.")
        else:
            queue = self._queue or self._refused
            self._send_from(queue, urgent or queue[0])

    def _send_from(self, queue: deque[Waiting], waiting: Waiting) -> None:
        try:
            self._send(self._history.get(waiting) if isinstance(waiting, int) else waiting)
        except (RefusalError, StorageError) as error:
            cause = error if isinstance(error, RefusalError) else f"lacks an event ({error})"
            self._complain(f"{cause}. The event will be offered again, after later ones.")
            self._refused.append(waiting)
            self._reoffer_at = time.monotonic() + _REOFFER_SECONDS
        else:
            if isinstance(waiting, int):
                with suppress(StorageError):  # The next watch then sends the event once more.
                    self._history.mark_delivered(self._watch, self.output.key, waiting)
        with self._changed:
            queue.remove(waiting)
            if self._urgent and self._urgent[0][1] == waiting:
                self._urgent.popleft()

    def _send(self, entry: Entry) -> None:
        # After a power cut the clock may have gone back, and the event's age is then unknown.
        is_late = abs(time.time() - entry.raised_at) > self._late_after
        self.output.send(entry.event.as_late() if is_late else entry.event)
        if self.failing_since:
            self._say(f"{self.output.title} takes events again.")
            self._last_complaint = None

    def _complain(self, text: str) -> None:
        if text != self._last_complaint:
            self._say(f"{self.output.title} {text}")
        self._last_complaint = text
