"""The events that a watch stores and sends. Their fields are described in docs/alarms.md."""

import json
import time
import uuid
from datetime import datetime
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field

Level = Literal["info", "warn", "stop"]
Kind = Literal[
    "alarm",
    "camera-fault",
    "camera-ok",
    "detector-fault",
    "detector-ok",
    "model-changed",
    "watch-started",
    "watch-stopped",
    "watch-lost",
    "heartbeat",
]

_ID_DIGITS = 12


class CameraStatus(BaseModel):
    state: Literal["starting", "watching", "fault", "ended"]
    cause: str | None
    """The cause of the fault."""
    fps: float
    """How many frames a second have lately been examined."""
    model_version: int | None


class Event(BaseModel):
    """Something that happened. Its JSON holds only the fields that it was given."""

    model_config = ConfigDict(
        validate_by_name=True, serialize_by_alias=True, protected_namespaces=()
    )

    event: Kind
    id: str
    time: float
    """Unix time, or the seconds into a recording."""
    clock: str | None = None
    """The local time. An event of a recording has none."""
    watch: str | None = None
    camera: str | None = None
    level: Level = "info"
    model_version: int | None = None

    label: str | None = Field(default=None, alias="class")
    confidence: float | None = None
    box: list[float] | None = None
    size_mm: int | None = None
    track: int | None = None
    snapshot: str | None = None
    frame: str | None = None
    boxes: str | None = None
    clip: str | None = None
    """The name of a recording's video, which is the same under any path and camera name."""
    model_classes: list[str] = Field(default=[], exclude=True)
    """Every class that the model knows. It is not sent, but the review page offers them."""

    cause: str | None = None
    detail: str | None = None

    interval: float | None = None
    cameras: dict[str, CameraStatus] | None = None
    waiting: dict[str, int] | None = None

    late: bool = False
    raised_level: Level | None = None

    @classmethod
    def create(cls, kind: Kind, seconds: float, live: bool, **fields: Any) -> Self:
        if live:
            local_time = datetime.fromtimestamp(seconds).astimezone()
            fields["clock"] = local_time.isoformat(timespec="seconds")
        # These are given so that every event's JSON has them.
        fields = {"camera": None, "level": "info", "model_version": None, "late": False} | fields
        return cls(event=kind, id=uuid.uuid4().hex[-_ID_DIGITS:], time=round(seconds, 3), **fields)

    @classmethod
    def now(cls, kind: Kind, **fields: Any) -> Self:
        return cls.create(kind, time.time(), live=True, **fields)

    def as_late(self, still_holds: bool = False) -> Self:
        """Mark the event as late, and lower `stop` to `warn`: old news must not stop the belt.

        A fault that `still_holds` keeps its level.
        """
        level = "warn" if self.level == "stop" and not still_holds else self.level
        return self.model_copy(update={"late": True, "level": level, "raised_level": self.level})

    def to_json(self) -> str:
        return json.dumps(self.model_dump(exclude_unset=True))
