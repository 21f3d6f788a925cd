"""Lists a shift's events for people and for spreadsheets."""

import csv
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import datetime, time, timedelta
from pathlib import Path

from coalray.errors import UserError
from coalray.video.history.database import Entry
from coalray.video.history.verdicts import Verdict

_DURATION = re.compile(r"(\d{1,5}(?:\.\d+)?) ?([mhd])")
_UNITS = {"m": timedelta(minutes=1), "h": timedelta(hours=1), "d": timedelta(days=1)}
_TIME_OF_DAY = re.compile(r"([01]?\d|2[0-3]):([0-5]\d)")
_FORMULA_STARTS = tuple("=+-@\t\r\n")
_CONSTANT = re.compile(r"true|false|[+-]?(inf(inity)?|nan)|#[a-z/0]+[!?]?", re.IGNORECASE)
_WORD_IN_A_NUMBER = re.compile(
    r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*|[ap]m?|[etz年月日时分秒]",
    re.IGNORECASE,
)
"""The letters that a spreadsheet accepts in a number, a date or a time."""
_COLUMNS = (
    *("clock", "event", "camera", "level", "class", "confidence", "size_mm", "cause", "detail"),
    *("time", "track", "model_version", "watch", "id", "snapshot", "frame", "boxes"),
    *("verdict", "verdict_class"),
)


def shift(since: str, until: str | None, now: datetime) -> tuple[datetime, datetime]:
    """Turn the user's words into the start and the end of a shift, in local time.

    A start such as 22:00 is the last time that the clock showed it, and an end such as 06:00 is the
    first time after the start.
    """
    start = _parse(since, now)
    if isinstance(start, time):
        start = datetime.combine(now.date(), start)
        if start > now:
            start -= _UNITS["d"]
    end = now if until is None else _parse(until, now)
    if isinstance(end, time):
        end = datetime.combine(start.date(), end)
        if end <= start:
            end += _UNITS["d"]
    if end <= start:
        raise UserError(f"The shift would end at {end:%Y-%m-%d %H:%M}, before it starts.")
    return start, end


def _parse(text: str, now: datetime) -> datetime | time:
    duration, time_of_day = _DURATION.fullmatch(text), _TIME_OF_DAY.fullmatch(text)
    if duration:
        return now - float(duration[1]) * _UNITS[duration[2]]
    if time_of_day:
        return time(int(time_of_day[1]), int(time_of_day[2]))
    with suppress(ValueError, OverflowError):
        return datetime.fromisoformat(text).astimezone().replace(tzinfo=None)
    raise UserError(f"'{text}' is not a time. Write it as 8h, 3d, 22:00 or '2027-03-01 06:00'.")


def local_time(entry: Entry) -> str:
    return f"{datetime.fromtimestamp(entry.raised_at):%Y-%m-%d %H:%M:%S}"


def description(entry: Entry, verdict: Verdict | None) -> str:
    event = entry.event
    if event.event == "alarm":
        parts = [f"{event.label} {event.confidence:.2f}"]
        if event.size_mm is not None:
            parts.append(f"{event.size_mm} mm")
    elif event.event == "model-changed":
        parts = [f"version {event.model_version}"] if event.model_version else []
    else:
        parts = [part for part in (event.cause, event.detail) if part]
    if event.clock is None:
        parts.append(f"{event.time:.1f} s into the recording")
    if verdict:
        parts.append(f"judged {verdict.label if verdict.kind == 'other' else verdict.kind}")
    return ", ".join(parts)


def write_csv(path: Path, entries: Iterable[Entry], verdicts: Mapping[str, Verdict]) -> None:
    """Write a row for each event. `verdicts` go by the events' ids."""
    try:
        # Without the byte-order mark, Excel would not read the file as UTF-8.
        with path.open("x", encoding="utf-8-sig", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(_COLUMNS)
            for entry in entries:
                fields = {name: _as_text(value) for name, value in entry.event.model_dump().items()}
                fields["clock"] = local_time(entry)
                verdict = verdicts.get(entry.event.id)
                fields["verdict"] = verdict and _as_text(verdict.kind)
                fields["verdict_class"] = verdict and _as_text(verdict.label)
                writer.writerow(fields[column] for column in _COLUMNS)
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror}. Change --csv.") from error


def _as_text(value: object) -> object:
    """Put an apostrophe before text that a spreadsheet would take for anything but text."""
    if not isinstance(value, str):
        return value
    text = value.strip(" ")
    words = re.findall(r"[^\W\d_]+", text)
    is_number = re.search(r"\d", text) and all(map(_WORD_IN_A_NUMBER.fullmatch, words))
    is_converted = text.startswith(_FORMULA_STARTS) or is_number or _CONSTANT.fullmatch(text)
    return f"'{value}" if is_converted else value
