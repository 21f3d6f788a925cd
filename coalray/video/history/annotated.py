"""The annotated video, which shows each track's id and marks those that have raised an alarm."""

import threading
from collections.abc import Sequence
from contextlib import suppress
from fractions import Fraction
from itertools import count
from pathlib import Path
from typing import BinaryIO

import av
from PIL import Image, ImageDraw

from coalray.data.drawing import caption, font_for
from coalray.errors import UserError
from coalray.store.folder import StorageError
from coalray.video.region import Region
from coalray.video.tracking.track import Track

_MILLISECOND = Fraction(1, 1000)
_NOMINAL_FPS = 25
_H264_OPTIONS = {"preset": "veryfast", "g": "50"}
"""`g` is the number of frames between key frames, each of which starts a fragment."""
_COLOURS = {None: "white", "warn": "gold", "stop": "tomato"}
_REGION_COLOUR = "deepskyblue"
_PIXELS_PER_LINE_WIDTH = 640
_FONT_SIZE_IN_LINE_WIDTHS, _MIN_FONT_SIZE = 8, 11


class VideoWriter:
    """Writes a fragmented MP4, which still plays if the program is killed.

    If the path is taken, as after a restart, the video goes to NAME-2.mp4, NAME-3.mp4 and so on.
    """

    def __init__(self, path: Path) -> None:
        self.path, self._file = _create(path)
        self._video = av.open(self._file, "w", "mp4", {"movflags": "frag_keyframe+empty_moov"})
        self._stream = self._video.add_stream("libx264", _NOMINAL_FPS, dict(_H264_OPTIONS))
        self._stream.codec_context.time_base = _MILLISECOND
        self._start_time: float | None = None
        self._last_pts = -1
        self._lock = threading.Lock()

    def write(self, time: float, picture: Image.Image) -> None:
        with self._lock:
            if self._file.closed:  # A camera's thread may outlast the watch by a frame.
                return
            if self._start_time is None:
                self._start_time = time
                # H.264 needs even sides.
                self._stream.codec_context.width = picture.width + picture.width % 2
                self._stream.codec_context.height = picture.height + picture.height % 2
            milliseconds = round(1000 * (time - self._start_time))
            self._last_pts = max(self._last_pts + 1, milliseconds)  # timestamps must increase
            frame = av.VideoFrame.from_image(picture)
            frame.pts, frame.time_base = self._last_pts, _MILLISECOND
            self._video.mux(self._stream.encode(frame))

    def close(self) -> None:
        """Finish the file, or delete it if it has no frame."""
        has_frames = self._start_time is not None
        with self._lock, self._file, self._video:
            if has_frames:
                self._video.mux(self._stream.encode(None))
        if not has_frames:
            with suppress(OSError):
                self.path.unlink()


class AnnotatedVideo(VideoWriter):
    def add(self, time: float, frame: Image.Image, tracks: Sequence[Track], region: Region) -> None:
        picture = frame.copy()
        pen = ImageDraw.Draw(picture)
        line_width = max(1, max(frame.size) // _PIXELS_PER_LINE_WIDTH)
        font_size = max(_MIN_FONT_SIZE, _FONT_SIZE_IN_LINE_WIDTHS * line_width)
        pen.line([*region.corners, region.corners[0]], _REGION_COLOUR, line_width)
        for track in tracks:
            detection, colour = track.detection, _COLOURS[track.alarmed]
            text = f"#{track.id} {caption(detection.label, detection.class_id)}"
            if track.alarmed:
                text += f" {track.alarmed.upper()}"
            width = 2 * line_width if track.alarmed else line_width
            pen.rectangle(detection.box, outline=colour, width=width)
            font = font_for(text, font_size)
            # The caption stands on top of the box, but is kept inside the picture.
            _, _, text_width, text_height = pen.textbbox((0, 0), text, font)
            x = max(0, min(detection.box[0], picture.width - text_width))
            y = max(0, detection.box[1] - text_height - line_width)
            pen.rectangle((x, y, x + text_width, y + text_height + line_width), fill=colour)
            pen.text((x, y), text, fill="black", font=font)
        self.write(time, picture)


def _create(wanted: Path) -> tuple[Path, BinaryIO]:
    path, numbers = wanted, count(2)
    while True:
        try:
            if wanted.is_dir():
                raise UserError(f"{wanted} is a folder. Give the annotated video a file's name.")
            return path, path.open("xb")
        except FileExistsError:
            path = wanted.with_stem(f"{wanted.stem}-{next(numbers)}")
        except OSError as error:
            raise StorageError(
                f"Cannot write the annotated video {path}: {error.strerror}."
            ) from error
