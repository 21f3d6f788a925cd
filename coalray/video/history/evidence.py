"""The files that each alarm keeps: a drawn snapshot, the clean frame, and its boxes as data."""

import re
import threading
from collections import Counter, deque
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from coalray.data.detections import Detection, Detections
from coalray.data.drawing import with_detections
from coalray.data.images import encode
from coalray.store.local import LocalFolder
from coalray.video.events import Event

_FRAMES = "frames"
_JUDGED = "judged"
"""Judged alarms' frames are copied here, where no watch counts or deletes them."""
_STEM = re.compile(r"alarm-\d{8}T\d{12}Z-[0-9a-f]{12}")


class EvidencePaths(NamedTuple):
    snapshot: str
    frame: str
    boxes: str


class CleanFrame(NamedTuple):
    jpeg: bytes
    boxes: bytes
    """The JSON of all that the model found in it."""


class Evidence:
    """A folder in which the oldest alarms' files are deleted to keep it under `max_bytes`.

    Other files in the folder are neither counted nor touched. Cameras' threads may share it.
    """

    def __init__(self, folder: Path, max_bytes: float) -> None:
        self._folder, self._max_bytes = LocalFolder(folder.expanduser().resolve()), max_bytes
        sizes: Counter[str] = Counter()
        for pattern in _names("alarm-*"):
            for path in self._folder.path.glob(pattern):
                if _STEM.fullmatch(path.stem):
                    sizes[path.stem] += path.stat().st_size
        self._kept = deque(sorted(sizes.items()))
        self._bytes = sizes.total()
        self._lock = threading.Lock()

    def save(
        self, event_id: str, frame: Image.Image, alarm: Detection, found: Detections
    ) -> EvidencePaths | None:
        """Save an alarm's files and return their paths, or None if they alone exceed the limit."""
        stem = f"alarm-{datetime.now(UTC):%Y%m%dT%H%M%S%f}Z-{event_id}"
        snapshot = with_detections(frame, [alarm])
        contents = encode(snapshot), encode(frame), found.model_dump_json().encode()
        size = sum(map(len, contents))
        if size > self._max_bytes:
            return None
        self._make_room(stem, size)
        for name, data in zip(_names(stem), contents, strict=True):
            self._folder.write(name, data)
        return EvidencePaths(*(str(self._folder.path / name) for name in _names(stem)))

    def _make_room(self, stem: str, size: int) -> None:
        with self._lock:
            while self._bytes + size > self._max_bytes:
                oldest, oldest_size = self._kept[0]
                for name in _names(oldest):
                    self._folder.remove(name)
                self._kept.popleft()
                self._bytes -= oldest_size
            self._kept.append((stem, size))
            self._bytes += size


def read_frame(folder: LocalFolder, alarm: Event) -> CleanFrame | None:
    """Return an alarm's frame, or None if it was never saved or has been deleted."""
    return _read_frame_in(folder / _JUDGED, alarm) or _read_frame_in(folder / _FRAMES, alarm)


def keep_frame(folder: LocalFolder, alarm: Event) -> None:
    """Copy an alarm's frame, if it still has one, to where the cap does not reach it."""
    frame = _read_frame_in(folder / _FRAMES, alarm)
    if frame:
        folder.write(f"{_JUDGED}/{_stem_of(alarm)}.json", frame.boxes)
        folder.write(f"{_JUDGED}/{_stem_of(alarm)}.jpg", frame.jpeg)


def _read_frame_in(folder: LocalFolder, alarm: Event) -> CleanFrame | None:
    stem = _stem_of(alarm)
    if _STEM.fullmatch(stem):
        with suppress(FileNotFoundError):
            return CleanFrame(folder.read(f"{stem}.jpg"), folder.read(f"{stem}.json"))
    return None


def _stem_of(alarm: Event) -> str:
    """Take only the name from the event's path, since the history's folder may have moved."""
    return Path(alarm.frame or "").stem


def _names(stem: str) -> EvidencePaths:
    return EvidencePaths(f"{stem}.jpg", f"{_FRAMES}/{stem}.jpg", f"{_FRAMES}/{stem}.json")
