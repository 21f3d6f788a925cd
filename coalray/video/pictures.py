"""What is kept of the video: a snapshot of each alarm, and on request all of it."""

import re
from collections import deque
from contextlib import suppress
from datetime import UTC, datetime
from fractions import Fraction
from pathlib import Path

import av
from PIL import Image

from coalray.data.images import encode
from coalray.errors import UserError
from coalray.store.local import LocalFolder

_OURS = re.compile(r"alarm-\d{8}T\d{12}Z-[0-9a-f]{12}\.jpg")


class Snapshots:
    """The oldest go when the cap is passed. No other file in the folder is counted or touched."""

    def __init__(self, folder: Path, most_bytes: float) -> None:
        self._folder, self._most = LocalFolder(folder.expanduser().resolve()), most_bytes
        self._folder.check_writable()
        paths = sorted(path for path in self._folder.path.iterdir() if _OURS.fullmatch(path.name))
        self._kept = deque((path.name, path.stat().st_size) for path in paths)
        self._bytes = sum(size for _, size in self._kept)

    def save(self, event_id: str, picture: Image.Image) -> str | None:
        """Its path. None if it alone is larger than the cap."""
        name, data = f"alarm-{datetime.now(UTC):%Y%m%dT%H%M%S%f}Z-{event_id}.jpg", encode(picture)
        if len(data) > self._most:
            return None
        while self._bytes + len(data) > self._most:
            self._folder.remove(self._kept[0][0])
            self._bytes -= self._kept.popleft()[1]
        self._folder.write(name, data)
        self._kept.append((name, len(data)))
        self._bytes += len(data)
        return str(self._folder.path / name)


class Film:
    """An MP4 in fragments, which still plays if the program is killed."""

    def __init__(self, path: Path) -> None:
        try:
            self._file = path.open("xb")
        except OSError as error:
            raise UserError(
                f"Cannot write {path}: {error.strerror}. Change --annotated."
            ) from error
        self._video = av.open(self._file, "w", "mp4", {"movflags": "frag_keyframe+empty_moov"})
        self._stream = self._video.add_stream("libx264", 25, {"preset": "veryfast", "g": "50"})
        self._stream.codec_context.time_base = Fraction(1, 1000)
        self._began: float | None = None
        self._last = -1

    def add(self, time: float, picture: Image.Image) -> None:
        if self._began is None:
            self._began = time
            self._stream.width, self._stream.height = (side + side % 2 for side in picture.size)
        frame = av.VideoFrame.from_image(picture)
        frame.pts = self._last = max(self._last + 1, round(1000 * (time - self._began)))
        frame.time_base = Fraction(1, 1000)
        self._video.mux(self._stream.encode(frame))

    def close(self) -> None:
        with self._file, self._video:
            if self._began is not None:
                self._video.mux(self._stream.encode(None))
        with suppress(OSError):
            if self._began is None:
                Path(self._file.name).unlink()
