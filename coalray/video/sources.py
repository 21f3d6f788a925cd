"""Reads frames from a video file, a folder of pictures or a camera."""

import re
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import av
from PIL import Image

from coalray.data.images import MAX_PIXELS, BadPhotoError, decode, read
from coalray.errors import UserError
from coalray.inference.predict import photos_in
from coalray.store.address import open_folder

SILENCE_SECONDS = 5.0
"""A camera that sends nothing for this long is lost."""
_RETRY_SECONDS = 1.0
_DEFAULT_FPS = 25
_MISSING_END_SECONDS = 1
"""A file is cut short if its frames end more than this long before its stated duration."""
_FILE_OPTIONS = {"protocol_whitelist": "file", "max_pixels": str(MAX_PIXELS)}
"""A file may be a playlist, and FFmpeg must not follow one onto the network."""
_CAMERA_OPTIONS = {"rtsp_transport": "tcp", "analyzeduration": "500000"}


class Frame(NamedTuple):
    time: float
    """Seconds into a recording, or Unix time for a camera."""
    picture: Image.Image


class Gap(NamedTuple):
    """A time at which frames are missing, and the reason."""

    time: float
    cause: str


def redact(address: str) -> str:
    """Return an address in a form that is safe to print: of a URL, only the scheme and host.

    Cameras take passwords before the host, in the path and in the query.
    """
    scheme, separator, rest = address.partition("://")
    if not separator:
        is_mistyped_url = re.search("[@=]|:/", address) and not Path(address).exists()
        return "that address" if is_mistyped_url else address
    before, _, after = rest.rpartition("@")
    if re.search(r"[/?]", before):  # the `@` may be part of a password, so no part is safe to show
        return f"{scheme}://..."
    return f"{scheme}://{re.split(r'[/?#]', after)[0]}"


class Recording:
    """A video file or a folder of frames, which is read frame by frame."""

    live = False

    def __init__(self, address: str, fps: float | None) -> None:
        self._address, self._fps = address, fps
        if not Path(address).exists():
            raise UserError(
                f"There is no file or folder at {redact(address)}. A camera is rtsp://HOST."
            )
        if Path(address).is_dir() and not fps:
            raise UserError("A folder of frames has no times. Give their rate with --fps.")

    def __iter__(self) -> Iterator[Frame | Gap]:
        return self._photos() if Path(self._address).is_dir() else self._video()

    def reconnect(self) -> None:
        """Do nothing, because a recording has no connection."""

    def _photos(self) -> Iterator[Frame | Gap]:
        folder = open_folder(self._address)
        for number, name in enumerate(sorted(photos_in(folder), key=_natural_order)):
            seconds = number / (self._fps or 1)
            try:
                yield Frame(seconds, decode(read(folder, name)))
            except BadPhotoError as error:
                yield Gap(seconds, f"{name}: {error}")

    def _video(self) -> Iterator[Frame | Gap]:
        seconds = first_stamp = None
        try:
            # FFmpeg gets a file object, because it would read a name with a colon as a protocol.
            with (
                Path(self._address).open("rb") as file,
                av.open(file, "r", options=_FILE_OPTIONS) as video,
            ):
                stream = video.streams.video[0]
                interval = 1 / float(self._fps or stream.average_rate or _DEFAULT_FPS)
                for number, frame in enumerate(video.decode(stream)):
                    stamp = number * interval if self._fps or frame.pts is None else frame.time
                    if first_stamp is None:
                        first_stamp = stamp
                    seconds = stamp - first_stamp
                    yield Frame(seconds, _upright(frame))
                duration = float((stream.duration or 0) * (stream.time_base or 0))
        except (av.FFmpegError, OSError, IndexError) as error:
            if seconds is None:
                raise UserError(
                    f"Cannot read a video in {self._address}: {_cause(error)}."
                ) from None
            yield Gap(seconds, _cause(error))
            raise UserError(f"{self._address} is damaged after {seconds:.1f} s.") from None
        if seconds is None or (
            not self._fps and seconds + interval + _MISSING_END_SECONDS < duration
        ):
            yield Gap(seconds or 0, "the file ends early")
            raise UserError(f"{self._address} is cut short, at {seconds or 0:.1f} s.")


class Camera:
    """A live stream. A thread keeps only its newest frame, so a slow detector never lags."""

    live = True

    def __init__(self, address: str) -> None:
        self._address = address
        self._newest: tuple[float, av.VideoFrame] | Gap | None = None
        self._arrived = threading.Condition()
        self._reconnect_wanted, self._ended = threading.Event(), threading.Event()

    def __iter__(self) -> Iterator[Frame | Gap]:
        threading.Thread(target=self._read, daemon=True).start()
        try:
            while True:
                with self._arrived:
                    self._arrived.wait_for(lambda: self._newest, 2 * SILENCE_SECONDS)
                    newest = self._newest or Gap(time.time(), "no frame comes")
                    self._newest = None
                if isinstance(newest, Gap):
                    yield newest
                else:
                    arrived_at, frame = newest
                    yield Frame(arrived_at, _upright(frame))
        finally:
            self._ended.set()

    def reconnect(self) -> None:
        self._reconnect_wanted.set()

    def _read(self) -> None:
        while not self._ended.is_set():
            self._reconnect_wanted.clear()
            try:
                with av.open(
                    self._address, "r", options=_CAMERA_OPTIONS, timeout=SILENCE_SECONDS
                ) as stream:
                    for frame in stream.decode(video=0):
                        self._publish((time.time(), frame))
                        if self._reconnect_wanted.is_set() or self._ended.is_set():
                            break
                    else:
                        self._publish(Gap(time.time(), "the stream ended"))
            except (av.FFmpegError, OSError, IndexError, ValueError) as error:
                self._publish(Gap(time.time(), _cause(error)))
            self._ended.wait(_RETRY_SECONDS)

    def _publish(self, item: tuple[float, av.VideoFrame] | Gap) -> None:
        with self._arrived:
            self._newest = item
            self._arrived.notify()


def open_source(address: str, fps: float | None) -> Recording | Camera:
    scheme, separator, _ = address.partition("://")
    if not separator:
        return Recording(address, fps)
    if scheme not in ("rtsp", "rtsps", "http", "https"):
        raise UserError(
            f"Cannot watch a {scheme}:// address. Give a file, a folder or rtsp://HOST."
        )
    return Camera(address)


def _natural_order(name: str) -> str:
    """Return a key that sorts 2.jpg before 10.jpg."""
    return re.sub(r"\d+", lambda number: number[0].zfill(20), name)


def _upright(frame: av.VideoFrame) -> Image.Image:
    picture = Image.fromarray(frame.to_ndarray(format="rgb24"))
    return picture.rotate(frame.rotation, expand=True) if frame.rotation else picture


def _cause(error: Exception) -> str:
    """Describe an error without its full text, which holds the address and so its password."""
    if isinstance(error, av.ExitError):
        return "no frame comes"
    return getattr(error, "strerror", None) or "it holds no video"
