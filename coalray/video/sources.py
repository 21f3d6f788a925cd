"""Frames from a file, a folder or a camera."""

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
_RETRY_SECONDS = 1.0


class Frame(NamedTuple):
    time: float
    """Seconds into a recording, or Unix time for a camera."""
    picture: Image.Image


class Gap(NamedTuple):
    """Where frames should have been."""

    time: float
    cause: str


def shown(address: str) -> str:
    """Only the host of a URL: cameras take passwords before it, in the path and in the query."""
    scheme, separator, rest = address.partition("://")
    if not separator:
        return (
            "that address"
            if re.search("[@=]|:/", address) and not Path(address).exists()
            else address
        )
    before, _, after = rest.rpartition("@")
    if re.search(r"[/?]", before):  # that `@` may lie inside the secret, so nothing is safe
        return f"{scheme}://..."
    return f"{scheme}://{re.split(r'[/?#]', after)[0]}"


class Recording:
    live = False

    def __init__(self, address: str, fps: float | None) -> None:
        self._address, self._fps = address, fps
        if not Path(address).exists():
            raise UserError(
                f"There is no file or folder at {shown(address)}. A camera is rtsp://HOST."
            )
        if Path(address).is_dir() and not fps:
            raise UserError("A folder of frames has no times. Give their rate with --fps.")

    def __iter__(self) -> Iterator[Frame | Gap]:
        return self._photos() if Path(self._address).is_dir() else self._video()

    def reconnect(self) -> None:
        """There is nothing to connect to."""

    def _photos(self) -> Iterator[Frame | Gap]:
        folder = open_folder(self._address)
        names = sorted(photos_in(folder), key=lambda n: re.sub(r"\d+", lambda m: m[0].zfill(20), n))
        for number, name in enumerate(names):
            at = number / (self._fps or 1)
            try:
                yield Frame(at, decode(read(folder, name)))
            except BadPhotoError as error:
                yield Gap(at, f"{name}: {error}")

    def _video(self) -> Iterator[Frame | Gap]:
        at = first = None
        try:
            # Through a file object, so that FFmpeg takes no name for a protocol.
            with (
                Path(self._address).open("rb") as file,
                av.open(file, "r", options=_ONLY_LOCAL) as video,
            ):
                stream = video.streams.video[0]
                step = 1 / float(self._fps or stream.average_rate or 25)
                for number, frame in enumerate(video.decode(stream)):
                    stamp = number * step if self._fps or frame.pts is None else frame.time
                    first = stamp if first is None else first
                    yield Frame(at := stamp - first, _upright(frame))
                length = float((stream.duration or 0) * (stream.time_base or 0))
        except (av.FFmpegError, OSError, IndexError) as error:
            if at is None:
                raise UserError(
                    f"Cannot read a video in {self._address}: {_cause(error)}."
                ) from None
            yield Gap(at, _cause(error))
            raise UserError(f"{self._address} is damaged after {at:.1f} s.") from None
        if at is None or (not self._fps and at + step + 1 < length):
            yield Gap(at or 0, "the file ends early")
            raise UserError(f"{self._address} is cut short, at {at or 0:.1f} s.")


_ONLY_LOCAL = {"protocol_whitelist": "file", "max_pixels": str(MAX_PIXELS)}


class Camera:
    """A thread decodes all that comes and keeps the newest, so a slow detector never lags."""

    live = True

    def __init__(self, address: str) -> None:
        self._address = address
        self._newest: tuple[float, av.VideoFrame] | Gap | None = None
        self._arrived = threading.Condition()
        self._again, self._ended = threading.Event(), threading.Event()

    def __iter__(self) -> Iterator[Frame | Gap]:
        threading.Thread(target=self._read, daemon=True).start()
        try:
            while True:
                with self._arrived:
                    self._arrived.wait_for(lambda: self._newest, 2 * SILENCE_SECONDS)
                    newest, self._newest = self._newest or Gap(time.time(), "no frame comes"), None
                yield newest if isinstance(newest, Gap) else Frame(newest[0], _upright(newest[1]))
        finally:
            self._ended.set()

    def reconnect(self) -> None:
        self._again.set()

    def _read(self) -> None:
        options = {"rtsp_transport": "tcp", "analyzeduration": "500000"}
        while not self._ended.is_set():
            self._again.clear()
            try:
                with av.open(
                    self._address, "r", options=options, timeout=SILENCE_SECONDS
                ) as stream:
                    for frame in stream.decode(video=0):
                        self._offer((time.time(), frame))
                        if self._again.is_set() or self._ended.is_set():
                            break
                    else:
                        self._offer(Gap(time.time(), "the stream ended"))
            except (av.FFmpegError, OSError, IndexError, ValueError) as error:
                self._offer(Gap(time.time(), _cause(error)))
            self._ended.wait(_RETRY_SECONDS)

    def _offer(self, item: tuple[float, av.VideoFrame] | Gap) -> None:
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


def _upright(frame: av.VideoFrame) -> Image.Image:
    picture = Image.fromarray(frame.to_ndarray(format="rgb24"))
    return picture.rotate(frame.rotation, expand=True) if frame.rotation else picture


def _cause(error: Exception) -> str:
    """Not the whole error, which holds the address."""
    if isinstance(error, av.ExitError):
        return "no frame comes"
    return getattr(error, "strerror", None) or "it holds no video"
