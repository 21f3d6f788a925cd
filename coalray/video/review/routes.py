"""What the page may ask of the history, and the replies that it gets."""

import json
import math
import re
from http import HTTPStatus
from typing import Any, NamedTuple, Self
from urllib.parse import parse_qsl

from pydantic import BaseModel, Field

from coalray.data.boxes import Box, iou
from coalray.data.detections import Detections
from coalray.video.history.database import Entry
from coalray.video.history.evidence import CleanFrame
from coalray.video.history.listing import local_time
from coalray.video.history.verdicts import Alarm, Selection, State, Verdict, Verdicts
from coalray.video.review.export import SAME_OBJECT
from coalray.video.review.shifts import Shifts

PAGE_LENGTH = 24
"""How many alarms one reply lists."""
_ALARM_NAME = re.compile(r"([0-9]{1,18})-(\w+)")
"""With its id in the name, a page that was left open cannot judge another history's alarm."""


class Reply(NamedTuple):
    body: bytes
    content_type: str
    status: HTTPStatus = HTTPStatus.OK

    @classmethod
    def of_json(cls, document: object, status: HTTPStatus = HTTPStatus.OK) -> Self:
        return cls(json.dumps(document).encode(), "application/json", status)


class RequestError(Exception):
    def __init__(self, status: HTTPStatus, reason: str) -> None:
        super().__init__(reason)
        self.status = status


class _Filter(BaseModel):
    camera: str | None = None
    since: float = Field(default=-math.inf, allow_inf_nan=False)
    until: float = Field(default=math.inf, allow_inf_nan=False)
    state: State | None = None
    before: str | None = None
    """The name of the last alarm that the page has."""

    @property
    def selection(self) -> Selection:
        return Selection(self.since, self.until, self.camera)


class _Decision(BaseModel):
    state: State
    label: str | None = None


class Routes:
    def __init__(self, verdicts: Verdicts, shifts: Shifts) -> None:
        self._verdicts, self._shifts = verdicts, shifts

    def answer(self, method: str, path: str, query: str, body: bytes) -> Reply:
        wanted = _Filter.model_validate(dict(parse_qsl(query)))
        match method, path.split("/")[1:]:
            case "GET", ["choices"]:
                return Reply.of_json(self._choices())
            case "GET", ["counts"]:
                return Reply.of_json(self._verdicts.counts(wanted.selection))
            case "GET", ["alarms"]:
                return Reply.of_json(self._list(wanted))
            case "GET", ["alarms", name, "frame"]:
                return Reply(self._frame(self._find(name)).jpeg, "image/jpeg")
            case "GET", ["alarms", name, "boxes"]:
                return Reply.of_json(self._other_boxes(self._find(name)))
            case "PUT", ["alarms", name, "verdict"]:
                decision = _Decision.model_validate_json(body)
                return Reply.of_json(self._decide(self._find(name), decision))
        raise RequestError(HTTPStatus.NOT_FOUND, "There is no such page.")

    def _choices(self) -> dict[str, Any]:
        """List the cameras and the shifts that have alarms, and the classes."""
        shifts = []
        until = math.inf
        while (raised_at := self._verdicts.last_raised(Selection(until=until))) is not None:
            shift = self._shifts.at(raised_at)
            shifts.append(shift._asdict() | {"title": shift.title})
            until = shift.since
        cameras, classes = self._verdicts.cameras(), self._verdicts.classes()
        return {"cameras": cameras, "shifts": shifts, "classes": classes}

    def _list(self, wanted: _Filter) -> dict[str, Any]:
        before = self._find(wanted.before) if wanted.before else None
        alarms = self._verdicts.newest(wanted.selection, wanted.state, before, PAGE_LENGTH + 1)
        described = [self._describe(alarm) for alarm in alarms[:PAGE_LENGTH]]
        return {"alarms": described, "has_more": len(alarms) > PAGE_LENGTH}

    def _describe(self, alarm: Alarm) -> dict[str, Any]:
        event = alarm.event
        return {
            "name": f"{alarm.number}-{event.id}",
            "clock": local_time(Entry(alarm.raised_at, event)),
            "shift": self._shifts.at(alarm.raised_at).title,
            "into_recording": None if event.clock else event.time,
            "verdict": _describe_verdict(alarm.verdict),
            **event.model_dump(
                include={"camera", "level", "label", "confidence", "size_mm", "box"}, by_alias=False
            ),
        }

    def _other_boxes(self, alarm: Alarm) -> list[Box]:
        """List what else the model found, so that an operator can see what it missed."""
        found = Detections.model_validate_json(self._frame(alarm).boxes)
        return [item.box for item in found.predictions if iou(item.box, alarm.box) < SAME_OBJECT]

    def _frame(self, alarm: Alarm) -> CleanFrame:
        frame = self._verdicts.frame(alarm)
        if frame:
            return frame
        reason = "has been deleted to make room" if alarm.event.frame else "was not saved"
        raise RequestError(HTTPStatus.GONE, f"This alarm's picture {reason}.")

    def _decide(self, alarm: Alarm, decision: _Decision) -> dict[str, Any]:
        if decision.state == "unjudged":
            self._verdicts.withdraw(alarm)
            return _describe_verdict(None)
        return _describe_verdict(self._verdicts.judge(alarm, decision.state, decision.label))

    def _find(self, name: str) -> Alarm:
        parts = _ALARM_NAME.fullmatch(name)
        alarm = self._verdicts.find(int(parts[1])) if parts else None
        if not (parts and alarm and alarm.event.id == parts[2]):
            reason = "This history has no such alarm. Reload the page."
            raise RequestError(HTTPStatus.NOT_FOUND, reason)
        return alarm


def _describe_verdict(verdict: Verdict | None) -> dict[str, Any]:
    state, label = verdict or ("unjudged", None)
    return {"state": state, "label": label}
