"""The events that wait for one output, and the order in which they go."""

import math
import time
from collections import deque
from dataclasses import dataclass
from itertools import count

from coalray.video.events import Event, Kind
from coalray.video.history.database import Entry

Waiting = int | Entry
"""An event's number in the history, or the event itself if it could not be stored."""
Subject = tuple[str, str | None]
"""What an event tells the state of: a camera, a camera's detector, or the whole watch."""

_WATCH: Subject = "watch", None
_REOFFER_SECONDS = 60
"""How often an output that refuses events is offered one of them again."""


@dataclass(eq=False, slots=True)
class Item:
    waiting: Waiting
    position: int
    subject: Subject | None

    def must_precede(self, other: "Item") -> bool:
        """Tell whether this event would undo the other's news if it arrived after it."""
        if not (self.subject and other.subject) or self.position >= other.position:
            return False
        return self.subject == other.subject or _WATCH in (self.subject, other.subject)


class Outbox:
    """A queue in which live `stop` events go first. Threads that share it need a lock."""

    def __init__(self, late_after: float) -> None:
        self.queue: deque[Item] = deque()
        self.refused: deque[Item] = deque()
        """Events that the output refused. They wait apart, so that they block no others."""
        self._late_after = late_after
        self._positions = count()
        self._reoffer_at = math.inf
        self._stop_alarms: deque[tuple[float, Item]] = deque()
        """The queue's alarms of the level `stop`, each with the time until which it goes first."""
        self._stop_faults: dict[Subject, Item] = {}
        """The faults of the level `stop` that still hold, and have not been delivered."""

    def enqueue(self, waiting: Waiting, kind: Kind, camera: str | None) -> Item:
        """Queue an event with no claim to go first, such as one that an earlier watch left."""
        part = kind.partition("-")[0]
        subject = (part, camera) if part in ("camera", "detector", "watch") else None
        self.queue.append(Item(waiting, next(self._positions), subject))
        return self.queue[-1]

    def add(self, waiting: Waiting, event: Event) -> None:
        item = self.enqueue(waiting, event.event, event.camera)
        # A live `stop` event goes first, since behind a backlog it would come too late.
        is_urgent = event.level == "stop" and event.clock is not None
        if item.subject:
            self._stop_faults.pop(item.subject, None)
            if is_urgent:
                self._stop_faults[item.subject] = item
        elif is_urgent:
            self._drop_late_alarms()
            self._stop_alarms.append((time.monotonic() + self._late_after, item))

    def next(self) -> Item | None:
        self._drop_late_alarms()
        if self._stop_alarms:
            return self._stop_alarms[0][1]
        for fault in self._stop_faults.values():
            if fault not in self.refused:
                return self._first_before(fault)
        if self.queue:
            return self.queue[0]
        return self.refused[0] if self.refused and time.monotonic() >= self._reoffer_at else None

    def is_standing_fault(self, item: Item) -> bool:
        return item in self._stop_faults.values()

    def set_aside(self, item: Item) -> None:
        if not self.refused or item is self.refused[0]:
            self._reoffer_at = time.monotonic() + _REOFFER_SECONDS
        self._remove(item)
        self.refused.append(item)

    def settle(self, item: Item) -> list[Item]:
        """Remove and return a delivered event, and the refused ones that it supersedes."""
        settled = [item, *(old for old in self.refused if old.must_precede(item))]
        for done in settled:
            self._remove(done)
            if done.subject and self.is_standing_fault(done):
                del self._stop_faults[done.subject]
        return settled

    def _first_before(self, item: Item) -> Item:
        """Return the earliest event that must precede this one, or itself if none must."""
        first = next(other for other in self.queue if other is item or other.must_precede(item))
        return item if first is item else self._first_before(first)

    def _remove(self, item: Item) -> None:
        (self.refused if item in self.refused else self.queue).remove(item)
        if self._stop_alarms and self._stop_alarms[0][1] is item:
            self._stop_alarms.popleft()

    def _drop_late_alarms(self) -> None:
        while self._stop_alarms and self._stop_alarms[0][0] < time.monotonic():
            self._stop_alarms.popleft()
