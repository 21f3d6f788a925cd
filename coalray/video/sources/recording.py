"""Reads a video file or a folder of frames, frame by frame."""

import io
import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import av
from av.container import InputContainer
from av.format import Flags

from coalray.data.images import MAX_PIXELS, BadPhotoError, decode, read
from coalray.data.splits.sequences import clip_name
from coalray.errors import UserError
from coalray.inference.predict import photos_in
from coalray.store.address import open_folder
from coalray.store.fingerprints import checksum, fingerprint
from coalray.store.local import LocalFolder
from coalray.video.addresses import redact
from coalray.video.sources.files import open_file
from coalray.video.sources.frames import Frame, Gap, describe, upright

_DEFAULT_FPS = 25
_MISSING_END_SECONDS = 1
"""A file is cut short if its packets end more than this long before its stated duration."""
_CLOCK_JUMP_SECONDS = 10
"""In a format whose clock may restart, a longer step counts as a restart, as it does in FFmpeg."""
_FINGERPRINTED_BYTES = 2**20
_OPTIONS = {"protocol_whitelist": "file", "max_pixels": str(MAX_PIXELS)}
"""A file may be a playlist, and FFmpeg must not follow one onto the network."""


class Recording:
    def __init__(self, address: str, fps: float | None) -> None:
        self._address, self._fps = address, fps
        self.damaged = 0
        """How many packets or pictures have been skipped."""
        if not address or not Path(address).exists():
            raise UserError(
                f"There is no file or folder at {redact(address)}. A camera is rtsp://HOST."
            )
        if Path(address).is_dir() and not fps:
            raise UserError(
                "A folder of frames has no times. Give their rate with --fps, "
                "or with `fps` in a plant file."
            )
        folder, name = LocalFolder(Path(address).parent.resolve()), Path(address).name
        self._file = VideoFile(address, partial(open_file, folder, name), fps)
        self.clip: str | None = None
        """The name that `label` gives its frames, if it is a video that keeps its own clock."""
        if folder.has(name) and not fps:
            self.clip = clip_name(str(folder / name), self._file.identity())

    def __iter__(self) -> Iterator[Frame | Gap]:
        for item in self._photos() if Path(self._address).is_dir() else self._video():
            if isinstance(item, Gap) and item.cause == "damaged":
                self.damaged += 1
            yield item

    def _photos(self) -> Iterator[Frame | Gap]:
        folder = open_folder(self._address)
        for number, name in enumerate(sorted(photos_in(folder), key=natural_order)):
            seconds = number / (self._fps or 1)
            try:
                yield Frame(seconds, decode(read(folder, name)))
            except BadPhotoError as error:
                yield Gap(seconds, "damaged", f"{name}: {error}")

    def _video(self) -> Iterator[Frame | Gap]:
        for item in self._file:
            yield item if isinstance(item, Gap) else Frame(item.time, upright(item.frame))


class DecodedFrame(NamedTuple):
    """A frame that has not yet been converted to RGB, which takes longer than decoding it."""

    time: float
    frame: av.VideoFrame


class Length(NamedTuple):
    frames: int
    seconds: float


@dataclass(frozen=True)
class VideoFile:
    name: str
    """What messages call it."""
    open: Callable[[], BinaryIO]
    """FFmpeg gets a file object, because it would read a name with a colon as a protocol."""
    fps: float | None = None

    def identity(self) -> str:
        """Fingerprint its size, start and end, which tell it apart without reading it all."""
        with self.open() as file:
            start, size = file.read(_FINGERPRINTED_BYTES), file.seek(0, io.SEEK_END)
            file.seek(max(0, size - _FINGERPRINTED_BYTES))
            return fingerprint(size, checksum(start), checksum(file.read(_FINGERPRINTED_BYTES)))

    def length(self) -> Length:
        """Count the frames without decoding them. A damaged file counts up to its damage."""
        frames, seconds, cause = 0, 0.0, "it has no frame"
        try:
            with self.open() as file, av.open(file, "r", options=_OPTIONS) as video:
                stream, stated_end = video.streams.video[0], _stated_end(video)
                for packet in video.demux(stream):
                    frames += bool(packet.size)
                    seconds = max(frames / _frame_rate(stream, self.fps), stated_end)
        except (av.FFmpegError, OSError, IndexError) as error:
            cause = describe(error)
        if not frames:
            raise UserError(f"Cannot read a video in {self.name}: {cause}.")
        return Length(frames, seconds)

    def __iter__(self) -> Iterator[DecodedFrame | Gap]:
        clock, packets_end = None, 0.0
        try:
            with self.open() as file, av.open(file, "r", options=_OPTIONS) as video:
                stream = video.streams.video[0]
                clock, stated_end = _Clock(video, self.fps), _stated_end(video)
                # A stated duration may be that of the sound, so every stream's packets count.
                for packet in video.demux():
                    packets_end = max(packets_end, _end_of(packet))
                    if packet.stream is stream:
                        yield from _decode(stream, packet, clock)
        except (av.FFmpegError, OSError, IndexError) as error:
            cause = describe(error)
            if clock is None or not clock.frames:
                raise UserError(f"Cannot read a video in {self.name}: {cause}.") from None
            yield Gap(clock.seconds, "lost", cause)
            raise UserError(f"{self.name} is damaged after {clock.seconds:.1f} s.") from None
        if not clock.frames or packets_end + _MISSING_END_SECONDS < stated_end:
            yield Gap(clock.seconds, "lost", "the file ends early")
            raise UserError(f"{self.name} is cut short, at {clock.seconds:.1f} s.")


def _decode(
    stream: av.VideoStream, packet: "av.Packet[Any]", clock: "_Clock"
) -> Iterator[DecodedFrame | Gap]:
    try:
        frames = stream.decode(packet)
    except av.FFmpegError:
        yield Gap(clock.seconds, "damaged", "a packet cannot be decoded")
    else:
        for frame in frames:
            yield DecodedFrame(clock.advance(frame), frame)


def _frame_rate(stream: av.VideoStream, fps: float | None) -> float:
    # FFmpeg's average rate is 25 for every raw stream, but its guess heeds the stream's header.
    return float(fps or stream.guessed_rate or _DEFAULT_FPS)


class _Clock:
    """Counts the seconds into a recording, whose timestamps may be absent or may restart."""

    def __init__(self, video: InputContainer, fps: float | None) -> None:
        stream, flags = video.streams.video[0], Flags(video.format.flags)
        self._interval = 1 / _frame_rate(stream, fps)
        self._uses_timestamps = not fps and Flags.no_timestamps not in flags
        self._longest_step = _CLOCK_JUMP_SECONDS if Flags.ts_discont in flags else math.inf
        self._timestamp: float | None = None
        self.frames = 0
        self.seconds = 0.0

    def advance(self, frame: av.VideoFrame) -> float:
        """Return the time of the next frame."""
        timestamp = frame.time if self._uses_timestamps and frame.pts is not None else None
        if self.frames:
            self.seconds += self._step_to(timestamp)
        self._timestamp = timestamp
        self.frames += 1
        return self.seconds

    def _step_to(self, timestamp: float | None) -> float:
        """Return the time since the last frame, or the last interval if the stamps do not tell."""
        if timestamp is not None and self._timestamp is not None:
            step = timestamp - self._timestamp
            if 0 < step <= self._longest_step:
                self._interval = step
        return self._interval


def _stated_end(video: InputContainer) -> float:
    """Return the duration in the file's header, or 0 if its format has none."""
    if Flags(video.format.flags) & (Flags.ts_discont | Flags.no_timestamps):
        return 0
    return (video.duration or 0) / av.time_base


def _end_of(packet: "av.Packet[Any]") -> float:
    start = packet.dts if packet.pts is None else packet.pts
    return float(((start or 0) + (packet.duration or 0)) * (packet.time_base or 0))


def natural_order(name: str) -> str:
    """Return a key that sorts 2.jpg before 10.jpg."""
    return re.sub(r"\d+", lambda number: number[0].zfill(20), name)
