"""The pictures that `coalray watch` saves: a snapshot of each alarm, and the annotated video."""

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

_SNAPSHOT_NAME = re.compile(r"alarm-\d{8}T\d{12}Z-[0-9a-f]{12}\.jpg")
_MILLISECOND = Fraction(1, 1000)
_NOMINAL_FPS = 25
_H264_OPTIONS = {"preset": "veryfast", "g": "50"}
"""`g` is the number of frames between key frames, each of which starts a fragment."""


class Snapshots:
    """A folder of alarm pictures, whose oldest are deleted to keep it under `max_bytes`.

    Other files in the folder are neither counted nor touched.
    """

    def __init__(self, folder: Path, max_bytes: float) -> None:
        self._folder, self._max_bytes = LocalFolder(folder.expanduser().resolve()), max_bytes
        self._folder.check_writable()
        paths = [
            path for path in self._folder.path.iterdir() if _SNAPSHOT_NAME.fullmatch(path.name)
        ]
        self._kept = deque((path.name, path.stat().st_size) for path in sorted(paths))
        self._bytes = sum(size for _, size in self._kept)

    def save(self, event_id: str, picture: Image.Image) -> str | None:
        """Save a picture and return its path, or None if it alone is larger than the limit."""
        name = f"alarm-{datetime.now(UTC):%Y%m%dT%H%M%S%f}Z-{event_id}.jpg"
        data = encode(picture)
        if len(data) > self._max_bytes:
            return None
        while self._bytes + len(data) > self._max_bytes:
            oldest, size = self._kept[0]
            self._folder.remove(oldest)
            self._kept.popleft()
            self._bytes -= size
        self._folder.write(name, data)
        self._kept.append((name, len(data)))
        self._bytes += len(data)
        return str(self._folder.path / name)


class VideoWriter:
    """Writes a fragmented MP4, which still plays if the program is killed."""

    def __init__(self, path: Path) -> None:
        try:
            self._file = path.open("xb")
        except OSError as error:
            raise UserError(
                f"Cannot write {path}: {error.strerror}. Change --annotated."
            ) from error
        self._video = av.open(self._file, "w", "mp4", {"movflags": "frag_keyframe+empty_moov"})
        self._stream = self._video.add_stream("libx264", _NOMINAL_FPS, dict(_H264_OPTIONS))
        self._stream.codec_context.time_base = _MILLISECOND
        self._start_time: float | None = None
        self._last_pts = -1

    def add(self, time: float, picture: Image.Image) -> None:
        if self._start_time is None:
            self._start_time = time
            # H.264 needs even sides.
            self._stream.width = picture.width + picture.width % 2
            self._stream.height = picture.height + picture.height % 2
        milliseconds = round(1000 * (time - self._start_time))
        self._last_pts = max(self._last_pts + 1, milliseconds)  # timestamps must increase
        frame = av.VideoFrame.from_image(picture)
        frame.pts, frame.time_base = self._last_pts, _MILLISECOND
        self._video.mux(self._stream.encode(frame))

    def close(self) -> None:
        """Finish the file, or delete it if it has no frame."""
        has_frames = self._start_time is not None
        with self._file, self._video:
            if has_frames:
                self._video.mux(self._stream.encode(None))
        if not has_frames:
            with suppress(OSError):
                Path(self._file.name).unlink()
