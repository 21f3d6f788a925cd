"""What operators say of the history's alarms, and the queries that find alarms to judge."""

import math
import sqlite3
import time
from typing import Literal, NamedTuple, get_args

from coalray.data.boxes import Box
from coalray.data.formats.drafts import IGNORE
from coalray.data.sample import class_key
from coalray.errors import UserError
from coalray.store.local import LocalFolder
from coalray.video.events import Event
from coalray.video.history.database import Entry, EventStore
from coalray.video.history.evidence import CleanFrame, keep_frame, read_frame

VerdictKind = Literal["right", "false", "other"]
State = Literal["unjudged", VerdictKind]

_MAX_CLASS_LENGTH = 64
_EVENTS = "events LEFT JOIN verdicts ON event = number"
_STATE = "coalesce(verdict, 'unjudged')"


class Verdict(NamedTuple):
    kind: VerdictKind
    label: str | None
    """The class of what is in the alarm's box. A false alarm has none."""


class Alarm(NamedTuple):
    number: int
    raised_at: float
    event: Event
    verdict: Verdict | None

    @property
    def box(self) -> Box:
        assert self.event.box
        x0, y0, x1, y1 = self.event.box
        return x0, y0, x1, y1


class Selection(NamedTuple):
    """The alarms from one Unix time up to another, of one camera or of all."""

    since: float = -math.inf
    until: float = math.inf
    camera: str | None = None

    @property
    def condition(self) -> str:
        """SQL whose parameters are the fields."""
        condition = "kind = 'alarm' AND raised_at >= :since AND raised_at < :until"
        return condition if self.camera is None else f"{condition} AND camera = :camera"


class Verdicts:
    """Stores verdicts in a history, and lists its alarms. Several threads may share it."""

    def __init__(self, history: EventStore) -> None:
        self._history = history
        self._folder = LocalFolder(history.path.parent)

    def judge(self, alarm: Alarm, kind: VerdictKind, label: str | None = None) -> Verdict:
        """Store a verdict in place of any earlier one. The kind `other` needs a class."""
        verdict = Verdict(kind, alarm.event.label if kind == "right" else None)
        if kind == "other":
            label = self._spelling(label or "")
            is_same = class_key(label) == class_key(alarm.event.label or "")
            verdict = Verdict("right", alarm.event.label) if is_same else Verdict(kind, label)
        # The copy comes first, so that no kill leaves a verdict whose frame a watch may delete.
        keep_frame(self._folder, alarm.event)
        row = alarm.number, *verdict, time.time()
        with self._history.writing() as database:
            database.execute("INSERT OR REPLACE INTO verdicts VALUES (?, ?, ?, ?)", row)
        return verdict

    def withdraw(self, alarm: Alarm) -> None:
        """Remove a verdict. The frame's copy stays, since another verdict usually follows."""
        with self._history.writing() as database:
            database.execute("DELETE FROM verdicts WHERE event = ?", [alarm.number])

    def frame(self, alarm: Alarm) -> CleanFrame | None:
        return read_frame(self._folder, alarm.event)

    def find(self, number: int) -> Alarm | None:
        found = self._alarms("kind = 'alarm' AND number = :number", {"number": number})
        return found[0] if found else None

    def newest(
        self, selection: Selection, state: State | None, before: Alarm | None, count: int
    ) -> list[Alarm]:
        """List alarms, newest first. To get the next ones, give the last of them as `before`."""
        clauses = selection.condition
        parameters = selection._asdict() | {"state": state, "count": count}
        if state:
            clauses += f" AND {_STATE} = :state"
        if before:
            # An earlier end lets the index skip the newer alarms, however many they are.
            parameters["until"] = min(selection.until, math.nextafter(before.raised_at, math.inf))
            parameters |= {"raised_at": before.raised_at, "number": before.number}
            clauses += " AND (raised_at < :raised_at OR number < :number)"
        clauses += " ORDER BY raised_at DESC, number DESC LIMIT :count"
        return self._alarms(clauses, parameters)

    def judged(self, selection: Selection) -> list[Alarm]:
        """List the alarms that have a verdict, in the order in which they got it."""
        clauses = f"{selection.condition} AND verdict IS NOT NULL ORDER BY judged_at, number"
        return self._alarms(clauses, selection._asdict())

    def counts(self, selection: Selection) -> dict[State, int]:
        query = f"SELECT {_STATE}, count(*) FROM {_EVENTS} WHERE {selection.condition} GROUP BY 1"
        with self._history.transaction() as database:
            counts = dict(database.execute(query, selection._asdict()))
        return {state: counts.get(state, 0) for state in get_args(State)}

    def last_raised(self, selection: Selection) -> float | None:
        query = f"SELECT max(raised_at) FROM events WHERE {selection.condition}"
        with self._history.transaction() as database:
            return database.execute(query, selection._asdict()).fetchone()[0]

    def cameras(self) -> list[str]:
        # This leaps through the index from one camera to the next. DISTINCT would read all of it.
        query = "SELECT min(camera) FROM events WHERE kind = 'alarm' AND camera > ?"
        cameras = [""]
        with self._history.transaction() as database:
            while camera := database.execute(query, cameras[-1:]).fetchone()[0]:
                cameras.append(camera)
        return cameras[1:]

    def classes(self) -> list[str]:
        """List the models' classes, and then those that only operators have named."""
        of_models = "SELECT name FROM classes ORDER BY name"
        of_operators = "SELECT class FROM verdicts WHERE verdict = 'other' GROUP BY 1 ORDER BY 1"
        with self._history.transaction() as database:
            names = _column(database, of_models) + _column(database, of_operators)
        spellings: dict[str, str] = {}
        for name in names:
            spellings.setdefault(class_key(name), name)
        return list(spellings.values())

    def _spelling(self, label: str) -> str:
        """Spell a class as the history already does, or check a new one."""
        for known in self.classes():
            if class_key(known) == class_key(label):
                return known
        label = " ".join(label.split())
        if not (0 < len(label) <= _MAX_CLASS_LENGTH and label.isprintable()):
            raise UserError(f"A class needs a name of 1 to {_MAX_CLASS_LENGTH} visible characters.")
        if class_key(label) == IGNORE:
            raise UserError(f"{IGNORE} marks ignored regions. Give the class another name.")
        return label

    def _alarms(self, clauses: str, parameters: dict[str, object]) -> list[Alarm]:
        query = f"SELECT number, raised_at, json, verdict, class FROM {_EVENTS} WHERE {clauses}"
        with self._history.transaction() as database:
            rows = database.execute(query, parameters).fetchall()
        return [
            Alarm(number, *Entry.parse(raised_at, text), Verdict(kind, label) if kind else None)
            for number, raised_at, text, kind, label in rows
        ]


def _column(database: sqlite3.Connection, query: str) -> list[str]:
    return [value for (value,) in database.execute(query)]
