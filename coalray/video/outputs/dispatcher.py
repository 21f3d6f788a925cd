"""Stores each event first, and then hands it to every output without waiting for any."""

import fcntl
import hashlib
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress

from coalray.errors import UserError
from coalray.store.folder import StorageError
from coalray.store.local import LocalFolder
from coalray.video.events import Event
from coalray.video.history.database import Entry, EventStore
from coalray.video.outputs.console import StandardOutput
from coalray.video.outputs.delivery import Delivery, Output
from coalray.video.outputs.mqtt import Mqtt
from coalray.video.outputs.outbox import Waiting
from coalray.video.outputs.webhook import Webhook
from coalray.video.plant import Plant

_GIVE_UP_SECONDS = 10
"""After the last recording, an output that has failed for this long is not waited for."""
_STOP_SECONDS = 10
_POLL_SECONDS = 0.05


class Dispatcher:
    def __init__(self, plant: Plant, say: Callable[[str], None]) -> None:
        self._plant, self._say = plant, say
        self._outputs: list[Output] = [StandardOutput()]
        if plant.webhook:
            self._outputs.append(Webhook(plant.webhook))
        if plant.mqtt:
            self._outputs.append(Mqtt(plant.mqtt, plant.name, plant.topic_name))
        # A recording that is watched again prints its events anew, and needs no old lines.
        self._durable_outputs = [
            output.key for output in self._outputs if plant.live or output.key != StandardOutput.key
        ]
        self.deliveries: list[Delivery] = []
        self._counts: Counter[tuple[str, str, str, str]] = Counter()
        self._storing = True
        self._lock = threading.Lock()
        self._cleanup = ExitStack()

    def open(self) -> None:
        """Open the history, and take over what an earlier watch of this name left undelivered."""
        plant = self._plant
        with self._tolerating_storage_errors("A second watch of this name would not be refused."):
            self._lock_name()
        self._history = self._cleanup.enter_context(closing(EventStore(plant.history, create=True)))
        self.deliveries = [
            Delivery(output, self._history, plant.name, plant.late_after, self._say)
            for output in self._outputs
        ]
        with self._tolerating_storage_errors(
            "The watch goes on. Events that earlier watches left undelivered wait for the next."
        ):
            for delivery in self.deliveries:
                delivery.resume()

    def start(self) -> None:
        if self._plant.live:
            last_alive = None
            with suppress(StorageError):
                last_alive = self._history.last_alive(self._plant.name)
            if last_alive:
                detail = "it ended without being stopped, at about this time"
                lost = Event.create(
                    "watch-lost", last_alive, live=True, level="warn", detail=detail
                )
                self.emit(lost.as_late())
            self.mark_alive()
            self.emit(Event.now("watch-started"))
        for delivery in self.deliveries:
            delivery.start()

    def emit(self, event: Event) -> None:
        event.watch = self._plant.name
        entry = Entry(event.time if event.clock else time.time(), event)
        waiting: Waiting
        with self._lock:
            try:
                waiting = self._history.add(entry, self._durable_outputs)
                self._storing = True
            except StorageError as error:  # a full disk must not silence the alarm
                waiting = entry
                if self._storing:
                    self._say(f"{error} Events are still sent, but a kill would lose them.")
                self._storing = False
            self._counts[event.camera or "", event.event, event.level, event.label or ""] += 1
            for delivery in self.deliveries:
                delivery.add(waiting, event)

    def beat(self, heartbeat: Event) -> None:
        """Send a heartbeat. It is not stored, since an old one would say nothing."""
        heartbeat.watch, heartbeat.waiting = self._plant.name, self.undelivered()
        for delivery in self.deliveries:
            delivery.beat(heartbeat)

    def mark_alive(self) -> None:
        """Note the time, so that the next watch can say when this one died, if it does."""
        with suppress(StorageError):
            self._history.mark_alive(self._plant.name, time.time())

    def undelivered(self) -> dict[str, int]:
        return {delivery.output.key: delivery.undelivered for delivery in self.deliveries}

    def counts(self) -> dict[tuple[str, str, str, str], int]:
        """Count the events so far by camera, kind, level and class."""
        with self._lock:
            return dict(self._counts)

    def all_outputs_closed(self) -> bool:
        return all(delivery.closed for delivery in self.deliveries)

    def drain(self) -> None:
        """Wait for every output that is still taking events, however slowly."""
        while any(map(_is_progressing, self.deliveries)):
            time.sleep(_POLL_SECONDS)

    def stop(self) -> str | None:
        """Give the outputs a little longer, and then describe what has not reached them."""
        if self._plant.live:
            self.emit(Event.now("watch-stopped", level="warn"))
            with suppress(StorageError):
                self._history.mark_stopped(self._plant.name)
        deadline = time.monotonic() + _STOP_SECONDS
        for delivery in self.deliveries:
            delivery.end()
        for delivery in self.deliveries:
            while delivery.is_alive() and time.monotonic() < deadline and not _has_failed(delivery):
                delivery.join(_POLL_SECONDS)
        missed = [
            f"{delivery.output.title} has yet to get {delivery.undelivered} of the events."
            for delivery in self.deliveries
            if delivery.undelivered
        ]
        kept = "They are kept" if self._storing else "Not all of them could be kept"
        return f"{' '.join(missed)} {kept} in {self._history.path}." if missed else None

    def close(self) -> None:
        self._cleanup.close()

    @contextmanager
    def _tolerating_storage_errors(self, consequence: str) -> Iterator[None]:
        """Keep a full disk from leaving live cameras unwatched. A recording can wait."""
        try:
            yield
        except StorageError as error:
            if not self._plant.live:
                raise
            self._say(f"{error} {consequence}")

    def _lock_name(self) -> None:
        """Keep out a second watch of this name, which would send the same events again."""
        folder = LocalFolder(self._plant.history.expanduser().resolve())
        name = f".locks/{hashlib.sha256(self._plant.name.encode()).hexdigest()[:16]}"
        with folder.explaining("write", name):
            (folder.path / name).parent.mkdir(parents=True, exist_ok=True)
            file = self._cleanup.enter_context((folder.path / name).open("a"))
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise UserError(
                    f"A watch named '{self._plant.name}' is already running in {folder}. Stop it, "
                    "or give this one another --name, or `name` in its plant file."
                ) from None


def _has_failed(delivery: Delivery) -> bool:
    since = delivery.failing_since
    return delivery.closed or (since is not None and time.monotonic() - since > _GIVE_UP_SECONDS)


def _is_progressing(delivery: Delivery) -> bool:
    return bool(delivery.queued) and not _has_failed(delivery)
