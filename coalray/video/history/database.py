"""The SQLite file that holds every event, which outputs each has yet to reach, and the verdicts.

Several watches may share the file, and `coalray alarms` and `review` use it while they write.
"""

import json
import sqlite3
import threading
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple, Self

from coalray.errors import UserError
from coalray.store.folder import StorageError
from coalray.video.events import Event, Kind

FILE = "history.sqlite"
SCHEMA_VERSION = 2
"""It is kept in SQLite's `user_version`. A change to the tables raises it, with a migration."""

_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS events (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL,
    raised_at REAL NOT NULL,
    watch TEXT NOT NULL,
    camera TEXT,
    kind TEXT NOT NULL,
    json TEXT NOT NULL
);
CREATE INDEX IF NOT EXISTS events_by_time ON events (raised_at);
CREATE TABLE IF NOT EXISTS outbox (
    watch TEXT NOT NULL,
    output TEXT NOT NULL,
    event INTEGER NOT NULL REFERENCES events,
    PRIMARY KEY (watch, output, event)
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS running (watch TEXT PRIMARY KEY, alive_at REAL NOT NULL);
CREATE INDEX IF NOT EXISTS events_by_kind ON events (kind, raised_at);
CREATE INDEX IF NOT EXISTS events_by_camera ON events (kind, camera, raised_at);
CREATE TABLE IF NOT EXISTS verdicts (
    event INTEGER PRIMARY KEY REFERENCES events,
    verdict TEXT NOT NULL,
    class TEXT,
    judged_at REAL NOT NULL
);
CREATE TABLE IF NOT EXISTS classes (name TEXT PRIMARY KEY) WITHOUT ROWID;
INSERT OR IGNORE INTO classes SELECT json_extract(json, '$.class') FROM events WHERE kind = 'alarm';
PRAGMA user_version = {SCHEMA_VERSION};
COMMIT;
"""
"""It adds only what a file lacks, so it also migrates a file of any earlier version."""
_BUSY_MILLISECONDS = 500
"""How long to wait for another program's write."""


class Entry(NamedTuple):
    raised_at: float
    """Unix time, even for an event of a recording."""
    event: Event

    @classmethod
    def parse(cls, raised_at: float, text: str) -> Self:
        return cls(raised_at, Event.model_validate(json.loads(text)))


class EventStore:
    """Several threads may share it. While the file cannot be opened, each call tries anew."""

    def __init__(self, folder: Path, create: bool = False) -> None:
        self.path = folder.expanduser().resolve() / FILE
        self._lock = threading.Lock()
        if not create and not self.path.is_file():
            raise UserError(
                f"There is no {FILE} in {folder}. Give the folder of a watch's snapshots, "
                "or its plant file with --config."
            )
        self._create = create
        self._database: sqlite3.Connection | None = None
        self._is_locked_out = False
        """From a failure until a write succeeds, no call waits for another program's lock."""
        with suppress(StorageError), self.transaction():
            pass

    def add(self, entry: Entry, outputs: Iterable[str]) -> int:
        """Store an event as waiting for these outputs, and return its number."""
        event = entry.event
        row = event.id, entry.raised_at, event.watch, event.camera, event.event, event.to_json()
        with self.writing() as database:
            number = database.execute(
                "INSERT INTO events (id, raised_at, watch, camera, kind, json) "
                "VALUES (?, ?, ?, ?, ?, ?)",
                row,
            ).lastrowid
            waiting = [(event.watch, output, number) for output in outputs]
            database.executemany("INSERT INTO outbox VALUES (?, ?, ?)", waiting)
            classes = [[name] for name in event.model_classes]
            database.executemany("INSERT OR IGNORE INTO classes VALUES (?)", classes)
        assert number is not None
        return number

    def get(self, number: int) -> Entry:
        query = "SELECT raised_at, json FROM events WHERE number = ?"
        with self.transaction() as database:
            row = database.execute(query, [number]).fetchone()
        if row is None:
            raise StorageError(f"Event {number} is no longer in {self.path}.")
        return Entry.parse(*row)

    def between(
        self, since: float, until: float, cameras: Collection[str] | None = None
    ) -> list[Entry]:
        """List the events that were raised from `since` up to `until`, oldest first.

        Given cameras, keep only their events, and the starts and ends of the watches they are in.
        """
        query = (
            "SELECT raised_at, json FROM events WHERE raised_at >= ? AND raised_at < ? "
            "ORDER BY raised_at, number"
        )
        with self.transaction() as database:
            entries = [Entry.parse(*row) for row in database.execute(query, (since, until))]
        if cameras is None:
            return entries
        watches = {watch for camera in cameras for watch in self._watches_of(camera)}
        return [
            Entry(raised_at, event)
            for raised_at, event in entries
            if event.camera in cameras or (event.camera is None and event.watch in watches)
        ]

    def _watches_of(self, camera: str) -> list[str]:
        query = "SELECT DISTINCT watch FROM events WHERE camera = ?"
        with self.transaction() as database:
            watches = [watch for (watch,) in database.execute(query, [camera])]
        if not watches:
            raise UserError(f"{self.path} has no event of a camera named '{camera}'.")
        return watches

    def waiting(self, watch: str, output: str) -> list[tuple[int, Kind, str | None]]:
        """List the number, kind and camera of each event that has yet to reach an output."""
        query = (
            "SELECT number, kind, camera FROM outbox JOIN events ON event = number "
            "WHERE outbox.watch = ? AND output = ? ORDER BY event"
        )
        with self.transaction() as database:
            return database.execute(query, (watch, output)).fetchall()

    def mark_delivered(self, watch: str, output: str, number: int) -> None:
        query = "DELETE FROM outbox WHERE watch = ? AND output = ? AND event = ?"
        with self.writing() as database:
            database.execute(query, (watch, output, number))

    def mark_alive(self, watch: str, now: float) -> None:
        with self.writing() as database:
            database.execute("INSERT OR REPLACE INTO running VALUES (?, ?)", (watch, now))

    def mark_stopped(self, watch: str) -> None:
        with self.writing() as database:
            database.execute("DELETE FROM running WHERE watch = ?", [watch])

    def last_alive(self, watch: str) -> float | None:
        """Return when a watch last showed life, or None if it has been stopped in good order."""
        query = "SELECT alive_at FROM running WHERE watch = ?"
        with self.transaction() as database:
            row = database.execute(query, [watch]).fetchone()
        return row[0] if row else None

    def close(self) -> None:
        with self._lock:
            if self._database:
                self._database.close()

    def _connect(self) -> sqlite3.Connection:
        database = sqlite3.connect(self.path, self._busy_timeout() / 1000, check_same_thread=False)
        with ExitStack() as on_failure:
            on_failure.callback(database.close)
            (version,) = database.execute("PRAGMA user_version").fetchone()
            if version > SCHEMA_VERSION:
                raise UserError(
                    f"{self.path} has schema {version}, and this coalray reads up to "
                    f"{SCHEMA_VERSION}. Upgrade coalray."
                )
            if self._create:
                # In this mode a reader never holds up a writer, and a commit survives a power cut.
                database.execute("PRAGMA journal_mode = WAL")
                database.execute("PRAGMA synchronous = FULL")
            # Unless it is being created, a file of version 0 belongs to some other program.
            if version < SCHEMA_VERSION and (version or self._create):
                database.executescript(_SCHEMA)
            on_failure.pop_all()
        return database

    def _busy_timeout(self) -> int:
        return 0 if self._is_locked_out else _BUSY_MILLISECONDS

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        with self._lock, self._explaining():
            self._database = self._database or self._connect()
            with self._database:
                yield self._database

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        with self.transaction() as database:
            database.execute(f"PRAGMA busy_timeout = {self._busy_timeout()}")
            yield database
            self._is_locked_out = False

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            self._is_locked_out = True
            raise StorageError(f"Cannot use {self.path}: {error}.") from error
