"""Cameras on loopback: MJPEG over HTTP, and H.264 over RTSP through MediaMTX."""

import json
import subprocess
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from fractions import Fraction
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count, cycle
from pathlib import Path
from typing import Any

import av
from PIL import Image

from benchmarks.harness.ports import free_port
from benchmarks.plant.receivers import wait_for_port
from coalray.data.images import encode


class MjpegCamera(ThreadingHTTPServer):
    def __init__(self, picture: Callable[[int], Image.Image | bytes], fps: float) -> None:
        """`picture(n)` gives frame n of each connection, or the bytes to send in its place."""
        super().__init__(("127.0.0.1", 0), _MjpegHandler)
        self.url = f"http://127.0.0.1:{self.server_port}/video"
        self.picture, self.fps = picture, fps
        self.connections = self.sent = 0
        self.closed = threading.Event()
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def close(self) -> None:
        self.closed.set()
        self.shutdown()
        self.server_close()


class _MjpegHandler(BaseHTTPRequestHandler):
    server: MjpegCamera

    def do_GET(self) -> None:
        camera = self.server
        camera.connections += 1
        self.send_response(200)
        self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
        self.end_headers()
        with suppress(OSError):
            for number in count():
                picture = camera.picture(number)
                data = picture if isinstance(picture, bytes) else encode(picture)
                head = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d" % len(data)
                self.wfile.write(head + b"\r\n\r\n" + data + b"\r\n")
                camera.sent += 1
                if camera.closed.wait(1 / camera.fps):
                    return

    def log_message(self, *_: Any) -> None:
        """Log nothing."""


class RtspServer:
    """MediaMTX, with nothing but RTSP over TCP."""

    def __init__(self, folder: Path) -> None:
        port = free_port()
        self.url = f"rtsp://127.0.0.1:{port}"
        settings = dict.fromkeys(["rtmp", "hls", "webrtc", "srt"], False) | {
            "rtspAddress": f"127.0.0.1:{port}",
            "rtspTransports": ["tcp"],
            "paths": {"all_others": {}},
        }
        path = folder / "mediamtx.yml"
        path.write_text(json.dumps(settings))
        self._process = subprocess.Popen(["mediamtx", path], stdout=subprocess.DEVNULL)
        wait_for_port(port)

    def close(self) -> None:
        self._process.kill()
        self._process.wait()


def write_camera_clip(pictures: Iterable[Image.Image], fps: int, path: Path) -> Path:
    """Encode as a camera does, with a key frame every second and no B-frames."""
    with av.open(path, "w") as video:
        options = {"preset": "veryfast", "g": str(fps), "bf": "0"}
        stream = video.add_stream("libx264", fps, options)
        for number, picture in enumerate(pictures):
            if not number:
                stream.codec_context.width, stream.codec_context.height = picture.size
            video.mux(stream.encode(av.VideoFrame.from_image(picture)))
        video.mux(stream.encode(None))
    return path


class RtspCamera(threading.Thread):
    """Publishes a clip to an RTSP server over and over, at the clip's own rate."""

    def __init__(self, url: str, clip: Path) -> None:
        super().__init__(daemon=True)
        self.url = url
        self._clip = av.open(clip)
        self._closed = threading.Event()
        self.start()

    def run(self) -> None:
        source = self._clip.streams.video[0]
        rate = source.average_rate or 1
        interval = Fraction(rate.denominator, rate.numerator)
        packets = [(bytes(p), p.is_keyframe) for p in self._clip.demux(source) if p.size]
        with av.open(self.url, "w", "rtsp", {"rtsp_transport": "tcp"}) as output:
            stream = output.add_stream_from_template(source)
            started = time.monotonic()
            for number, (data, is_keyframe) in enumerate(cycle(packets)):
                if self._closed.wait(max(0, started + number * interval - time.monotonic())):
                    return
                packet = av.Packet(data)
                packet.stream, packet.time_base, packet.is_keyframe = stream, interval, is_keyframe
                packet.pts = packet.dts = number
                output.mux(packet)

    def close(self) -> None:
        self._closed.set()
        self.join()
        self._clip.close()
