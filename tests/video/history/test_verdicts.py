import csv
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from typer.testing import CliRunner

from coalray.cli.main import app
from coalray.errors import UserError
from coalray.video.events import Event
from coalray.video.history.database import SCHEMA_VERSION, EventStore
from coalray.video.history.verdicts import Selection, Verdicts
from tests.video.alarms import raise_alarm

VERSION_1 = """
PRAGMA journal_mode = WAL;
CREATE TABLE events (
    number INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL, raised_at REAL NOT NULL,
    watch TEXT NOT NULL, camera TEXT, kind TEXT NOT NULL, json TEXT NOT NULL
);
CREATE INDEX events_by_time ON events (raised_at);
CREATE TABLE outbox (
    watch TEXT NOT NULL, output TEXT NOT NULL, event INTEGER NOT NULL REFERENCES events,
    PRIMARY KEY (watch, output, event)
) WITHOUT ROWID;
CREATE TABLE running (watch TEXT PRIMARY KEY, alive_at REAL NOT NULL);
PRAGMA user_version = 1;
"""
INSERT = "INSERT INTO events VALUES (NULL, 'id', ?, 'north', ?, 'alarm', ?)"
WOOD = Event.now("alarm", label="wood", confidence=0.5, box=[1, 1, 9, 9])


@pytest.mark.parametrize("create", [False, True])
def test_a_history_of_version_1_is_migrated_whole_while_its_watch_writes(tmp_path, create):
    with closing(sqlite3.connect("history.sqlite", isolation_level=None)) as old_watch:
        old_watch.executescript(VERSION_1)
        old_watch.execute(INSERT, (5, "feeder", WOOD.to_json()))
        old_watch.execute("INSERT INTO outbox VALUES ('north', 'webhook', 1)")
        with closing(EventStore(tmp_path, create)) as history:
            verdicts = Verdicts(history)
            verdicts.judge(verdicts.find(1), "right")
            old_watch.execute(INSERT, (6, "feeder", WOOD.to_json()))
            assert verdicts.find(1) == (1, 5, WOOD, ("right", "wood"))
            assert verdicts.counts(Selection())["unjudged"] == 1 and verdicts.classes() == ["wood"]
            assert history.waiting("north", "webhook") == [(1, "alarm", "feeder")]
        assert old_watch.execute("PRAGMA user_version").fetchone() == (SCHEMA_VERSION,)


def test_the_cap_spares_a_judged_frame_also_in_a_folder_that_has_moved(folder, verdicts):
    judged, unjudged = (verdicts.find(raise_alarm(folder)) for _ in range(2))
    frame = verdicts.frame(judged)
    verdicts.judge(judged, "false")
    for _ in range(3):
        raise_alarm(folder, cap=40_000)
    assert not Path(judged.event.frame).exists() and verdicts.frame(unjudged) is None
    verdicts.withdraw(judged)
    verdicts.judge(judged, "right")
    with closing(EventStore(folder.rename("moved"))) as history:
        assert Verdicts(history).frame(judged) == frame


def test_classes_keep_one_spelling_and_a_withdrawn_one_is_forgotten(folder, verdicts):
    alarm = verdicts.find(raise_alarm(folder))
    assert verdicts.judge(alarm, "other", " WOOD") == ("other", "wood")
    assert verdicts.judge(alarm, "other", "Iron") == ("right", "iron")
    assert verdicts.judge(alarm, "other", "bolt  头") == ("other", "bolt 头")
    for name in None, " ", "a\0b", "x" * 65, "__IGNORE__":
        with pytest.raises(UserError, match="name"):
            verdicts.judge(alarm, "other", name)
    assert verdicts.classes() == ["coal", "iron", "wood", "bolt 头"]
    verdicts.withdraw(alarm)
    assert verdicts.classes() == ["coal", "iron", "wood"] and verdicts.find(1).verdict is None


def test_the_list_of_alarms_shows_verdicts(folder, verdicts):
    verdicts.judge(verdicts.find(raise_alarm(folder)), "other", "=1+1")
    raise_alarm(folder)
    assert "judged =1+1" in " ".join(CliRunner().invoke(app, "alarms").stdout.split())
    CliRunner().invoke(app, "alarms --csv shift.csv")
    rows = csv.DictReader(Path("shift.csv").read_text("utf-8-sig").splitlines())
    assert [(r["verdict"], r["verdict_class"]) for r in rows] == [("other", "'=1+1"), ("", "")]


def test_any_page_of_100_000_alarms_reads_only_its_own_rows(folder):
    text = WOOD.to_json()
    # Five alarms share each time, so that pages end between alarms of one frame.
    rows = [(n // 5, "rare" if n % 1000 == 0 else "feeder", text) for n in range(100_000)]
    with closing(EventStore(folder)) as history:
        steps = []
        with history.writing() as database:
            database.executemany(INSERT, rows)
            database.set_progress_handler(lambda: steps.append(1), 100)
        verdicts = Verdicts(history)

        def numbers(selection, state=None, before=None):
            alarms = verdicts.newest(selection, state, before and verdicts.find(before), count=3)
            return [alarm.number for alarm in alarms]

        assert numbers(Selection()) == [100_000, 99_999, 99_998]
        assert numbers(Selection(), "unjudged", before=8) == [7, 6, 5]
        assert numbers(Selection(camera="rare"), before=5001) == [4001, 3001, 2001]
        assert numbers(Selection(since=10, until=11), before=53) == [52, 51]
        assert verdicts.cameras() == ["feeder", "rare"]
        assert verdicts.last_raised(Selection(until=500)) == 499
        assert len(steps) < 50  # One pass over the alarms would take thousands.
