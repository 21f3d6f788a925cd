import csv
import sqlite3
import time
from contextlib import closing
from datetime import datetime
from pathlib import Path

import pytest
from typer.testing import CliRunner

from coalray.cli.main import app
from coalray.errors import UserError
from coalray.video.events import Event
from coalray.video.history.database import Entry, EventStore
from coalray.video.history.listing import shift, write_csv

NOW = datetime(2027, 3, 2, 7, 30)


@pytest.mark.parametrize(
    "since, until, start, end",
    [
        ("8h", None, "2027-03-01 23:30", "2027-03-02 07:30"),
        ("22:00", "6:00", "2027-03-01 22:00", "2027-03-02 06:00"),
        ("06:00", "14:00", "2027-03-02 06:00", "2027-03-02 14:00"),
        ("2027-02-01 14:00", "22:00", "2027-02-01 14:00", "2027-02-01 22:00"),
        ("2027-02-01", "2d", "2027-02-01 00:00", "2027-02-28 07:30"),
    ],
)
def test_a_shift(since, until, start, end):
    assert shift(since, until, NOW) == (datetime.fromisoformat(start), datetime.fromisoformat(end))


@pytest.mark.parametrize("since, until", [("01/02/2027", None), ("25:00", None), ("1h", "2h")])
def test_what_is_no_shift_is_refused(since, until):
    with pytest.raises(UserError):
        shift(since, until, NOW)


def alarms(*arguments):
    return CliRunner().invoke(app, ["alarms", *arguments], catch_exceptions=False).stdout


@pytest.fixture(autouse=True)
def _history():
    Path("alarms").mkdir()
    alarm = {"label": "=1+1", "confidence": 0.9, "level": "stop", "watch": "north"}
    events = [
        (13, Event.now("alarm", camera="007", **alarm)),
        (3, Event.now("alarm", camera="007", **alarm)),
        (2, Event.now("camera-fault", camera="[red]二", watch="north", cause="black")),
        (1, Event.now("watch-lost", watch="north")),
        (1, Event.now("watch-started", watch="south")),
    ]
    with closing(EventStore(Path("alarms"), create=True)) as history:
        for hours_ago, event in events:
            history.add(Entry(time.time() - 3600 * hours_ago, event), outputs=[])


def test_the_list_shows_a_shift_and_when_a_camera_was_not_watched():
    assert "[red]二" in alarms() and "alarms: 1, faults: 2." in alarms()
    of_one = alarms("--since=1d", "--camera=007")
    assert "alarms: 2, faults: 1." in of_one and "south" not in of_one
    with pytest.raises(UserError, match="no event of a camera named '7'"):
        alarms("--camera=7")


def test_text_stays_text_in_a_csv_and_no_file_is_overwritten():
    alarms("--csv=shift.csv")
    alarm, fault, *_ = csv.DictReader(Path("shift.csv").read_text("utf-8-sig").splitlines())
    assert (alarm["class"], alarm["camera"], alarm["confidence"]) == ("'=1+1", "'007", "0.9")
    assert (fault["camera"], fault["cause"]) == ("[red]二", "black")
    with pytest.raises(UserError, match="File exists"):
        alarms("--csv=shift.csv")


def test_a_history_of_a_later_release_is_refused():
    with closing(sqlite3.connect("alarms/history.sqlite")) as database:
        database.execute("PRAGMA user_version = 99")
    with pytest.raises(UserError, match="Upgrade coalray"):
        EventStore(Path("alarms"), create=True)


def test_names_that_a_spreadsheet_would_convert_stay_text():
    converted = ["1-2", "3/4", "1,000", "5%", "TRUE", "$5", "(3)", "1e5", "Mar-1", "2 pm", "3月1日"]
    plain = ["belt 2", "2号皮带", "/var/lib/1.jpg", "march", "true north"]
    entries = [Entry(0, Event.now("camera-ok", camera=name)) for name in converted + plain]
    write_csv(Path("names.csv"), entries, verdicts={})
    rows = list(csv.DictReader(Path("names.csv").read_text("utf-8-sig").splitlines()))
    assert [row["camera"] for row in rows] == [f"'{name}" for name in converted] + plain
    assert rows[0]["clock"][0].isdigit()
