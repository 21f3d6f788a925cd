"""Delivers stored events to one output, in order and from a thread of its own."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Protocol

from coalray.store.folder import StorageError
from coalray.video.events import Event
from coalray.video.history.database import Entry, EventStore
from coalray.video.outputs.outbox import Item, Outbox, Waiting

_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.25, 2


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

    def beat(self, heartbeat: Event) -> None:
        """Send a heartbeat without waiting for an answer. It may raise the previous one's error."""

    def close(self) -> None: ...


class Delivery(threading.Thread):
    """An event leaves the history's outbox only after it was sent.

    So a kill loses nothing, and repeats at most the one event that was under way.
    """

    def __init__(
        self,
        output: Output,
        history: EventStore,
        watch: str,
        late_after: float,
        say: Callable[[str], None],
    ) -> None:
        super().__init__(daemon=True)
        self.output = output
        self.closed = False
        self.failing_since: float | None = None
        """Since when every try has failed, while events have been queued."""
        self._history, self._watch, self._late_after, self._say = history, watch, late_after, say
        self._outbox = Outbox(late_after)
        self._heartbeat: Event | None = None
        self._last_complaint: str | None = None
        self._last_heartbeat_failure: str | None = None
        self._ending = False
        self._changed = threading.Condition()

    @property
    def queued(self) -> int:
        return len(self._outbox.queue)

    @property
    def undelivered(self) -> int:
        return len(self._outbox.queue) + len(self._outbox.refused)

    def resume(self) -> None:
        """Take over what an earlier watch of this name left undelivered."""
        for number, kind, camera in self._history.waiting(self._watch, self.output.key):
            self._outbox.enqueue(number, kind, camera)

    def add(self, waiting: Waiting, event: Event) -> None:
        with self._changed:
            self._outbox.add(waiting, event)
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
        while work := self._wait_for_work():
            try:
                if isinstance(work, Event):
                    self._beat(work)
                else:
                    self._send(work)
                pause = _FIRST_PAUSE_SECONDS
            except ClosedError:
                self._complain("is closed. Alarms are still stored, and sent to any other output.")
                self.closed = True
                break
            except Exception as error:  # Nothing that a client library raises may end the thread.
                self._complain(f"{_describe(error)}. Its events wait in the history.")
                self.failing_since = self.failing_since or time.monotonic()
                time.sleep(pause)
                pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)
        self.output.close()

    def _wait_for_work(self) -> Item | Event | None:
        """Return the next event or heartbeat, or None at the end."""
        with self._changed:
            while self.queued or not self._ending:
                if self._heartbeat and not self.queued:
                    heartbeat, self._heartbeat = self._heartbeat, None
                    return heartbeat
                if item := self._outbox.next():
                    return item
                self.failing_since = None
                self._changed.wait(timeout=1)
        return None

    def _beat(self, heartbeat: Event) -> None:
        try:
            self.output.beat(heartbeat.as_late() if self._is_late(heartbeat.time) else heartbeat)
            self._last_heartbeat_failure = None
        except ClosedError:
            raise
        except Exception as error:  # No pause follows, for it would delay the next event.
            failure = _describe(error)
            if failure != self._last_heartbeat_failure:
                self._say(f"{self.output.title} {failure}, and gets no heartbeats.")
            self._last_heartbeat_failure = failure

    def _send(self, item: Item) -> None:
        try:
            self.output.send(self._event_of(item))
        except (RefusalError, StorageError) as error:
            cause = error if isinstance(error, RefusalError) else f"lacks an event ({error})"
            self._complain(f"{cause}. The event will be offered again, after later ones.")
            self.failing_since = self.failing_since or time.monotonic()
            with self._changed:
                self._outbox.set_aside(item)
            return
        if self.failing_since:
            self._say(f"{self.output.title} takes events again.")
            self.failing_since = self._last_complaint = None
        with self._changed:
            settled = self._outbox.settle(item)
        # The sent event is marked last, so that a kill cannot leave only those that it superseded.
        for done in reversed(settled):
            if isinstance(done.waiting, int):
                with suppress(StorageError):  # The next watch then sends the event once more.
                    self._history.mark_delivered(self._watch, self.output.key, done.waiting)

    def _event_of(self, item: Item) -> Event:
        waiting = item.waiting
        entry: Entry = self._history.get(waiting) if isinstance(waiting, int) else waiting
        if not self._is_late(entry.raised_at):
            return entry.event
        with self._changed:
            return entry.event.as_late(still_holds=self._outbox.is_standing_fault(item))

    def _is_late(self, raised_at: float) -> bool:
        # After a power cut the clock may have gone back, and the event's age is then unknown.
        return abs(time.time() - raised_at) > self._late_after

    def _complain(self, text: str) -> None:
        if text != self._last_complaint:
            self._say(f"{self.output.title} {text}")
        self._last_complaint = text


def _describe(error: Exception) -> str:
    is_ours = isinstance(error, OutageError | RefusalError)
    return str(error) if is_ours else f"fails ({type(error).__name__})"
