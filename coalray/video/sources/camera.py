"""Reads a live stream. A thread keeps only its newest frame, so a slow detector never lags."""

import threading
import time
from collections.abc import Iterator

import av
from av.container import InputContainer

from coalray.errors import UserError
from coalray.video.sources.delay import Delay
from coalray.video.sources.frames import Frame, Gap, describe, upright

SILENCE_SECONDS = 5.0
"""A camera that gives no frame for this long is lost."""
_RETRY_SECONDS = 1.0
_KEY_FRAME_SECONDS = 60
"""How long a connection is kept that gives packets but no picture, which needs a key frame."""
_BUSY_SECONDS = 5.0
_BUSY_FRACTION = 0.95
"""If decoding takes more than this fraction of `_BUSY_SECONDS`, it is not keeping up."""
_MAX_DELAY_SECONDS = 5.0
"""A connection whose frames arrive this old is made anew."""
_OPTIONS = {"rtsp_transport": "tcp", "analyzeduration": "500000"}


class Camera:
    def __init__(self, address: str) -> None:
        scheme = address.partition("://")[0]
        if scheme not in ("rtsp", "rtsps", "http", "https"):
            raise UserError(
                f"Cannot watch a {scheme}:// address. Give a file, a folder or rtsp://HOST."
            )
        self._address = address
        # FFmpeg makes up the timestamps of MJPEG over HTTP.
        self._has_timestamps = scheme.startswith("rtsp")
        self.damaged = 0
        """How many packets have been skipped."""
        self._gap: Gap | None = None
        self._newest: tuple[float, av.VideoFrame] | None = None
        self._newest_at: float | None = None
        """When the connection's newest frame was taken."""
        self._waiting_since: float | None = None
        """The same for the first frame after the one that the reader last took."""
        self._taken_since: float | None = None
        """The same for the frame that the reader is now examining."""
        self._arrived = threading.Condition()
        self._reconnect_wanted = threading.Event()

    def __iter__(self) -> Iterator[Frame | Gap]:
        ended = threading.Event()
        threading.Thread(target=self._read, args=[ended], daemon=True).start()
        try:
            while True:
                yield self._take()
        finally:
            ended.set()

    def lag(self) -> float:
        """Return for how many seconds the belt has passed the camera without being examined."""
        since = self._taken_since or self._waiting_since or self._newest_at
        return time.monotonic() - since if since else 0

    def age(self) -> float:
        """Return the newest frame's age. That much of the lag is the camera's, or its link's."""
        taken_at = self._newest_at
        return time.monotonic() - taken_at if taken_at else 0

    def reconnect(self) -> None:
        self._reconnect_wanted.set()

    def _take(self) -> Frame | Gap:
        with self._arrived:
            self._taken_since = None
            self._arrived.wait_for(lambda: self._gap or self._newest, SILENCE_SECONDS)
            if self._gap or not self._newest:
                gap, self._gap = self._gap, None
                if not self._newest:
                    self._newest_at = None
                return gap or Gap(time.monotonic(), "lost", "no frame comes")
            (taken_at, frame), self._newest = self._newest, None
            self._taken_since, self._waiting_since = self._waiting_since, None
        return Frame(taken_at, upright(frame))

    def _read(self, ended: threading.Event) -> None:
        while not ended.is_set():
            self._reconnect_wanted.clear()
            try:
                with av.open(
                    self._address, "r", options=_OPTIONS, timeout=SILENCE_SECONDS
                ) as video:
                    gap = self._decode(video, ended)
            except (av.FFmpegError, OSError, IndexError, ValueError) as error:
                gap = Gap(time.monotonic(), "lost", describe(error))
            with self._arrived:
                self._newest_at = None
                if gap:
                    self._gap, self._newest, self._waiting_since = gap, None, None
                    self._arrived.notify()
            ended.wait(_RETRY_SECONDS)

    def _decode(self, video: InputContainer, ended: threading.Event) -> Gap | None:
        """Publish frames until the connection must end, and return the fault if there is one."""
        last_frame_at = counting_since = time.monotonic()
        busy_seconds = 0.0
        delay, delay_seconds = Delay(), 0.0
        for packet in video.demux(video.streams.video[0]):
            packet_at = time.monotonic()
            try:
                for frame in packet.decode():
                    if self._has_timestamps:
                        timestamp = None if frame.pts is None else frame.time
                        delay_seconds = delay.measure(timestamp, packet_at)
                    self._publish(frame, packet_at - delay_seconds)
                    last_frame_at = packet_at
            except av.FFmpegError:
                self.damaged += 1
            if self._reconnect_wanted.is_set() or ended.is_set():
                return None
            if packet_at - last_frame_at > _KEY_FRAME_SECONDS:
                return Gap(time.monotonic(), "lost", "its packets cannot be decoded")
            now = time.monotonic()
            if delay_seconds > _MAX_DELAY_SECONDS:
                return Gap(now, "behind", f"frames arrive over {_MAX_DELAY_SECONDS:g} s old")
            busy_seconds += now - packet_at
            if now - counting_since >= _BUSY_SECONDS:
                # Old frames are piling up in the connection, and only a new one is rid of them.
                if busy_seconds > _BUSY_FRACTION * (now - counting_since):
                    return Gap(now, "behind", "frames come faster than they are decoded")
                counting_since, busy_seconds = now, 0
        return Gap(time.monotonic(), "lost", "the stream ended")

    def _publish(self, frame: av.VideoFrame, taken_at: float) -> None:
        with self._arrived:
            self._newest, self._newest_at = (taken_at, frame), taken_at
            self._waiting_since = self._waiting_since or taken_at
            self._arrived.notify()
