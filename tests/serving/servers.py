"""Servers on loopback, in threads of the test."""

import socket
import struct
import threading
import time
from contextlib import contextmanager, suppress

import av
import uvicorn


@contextmanager
def serving(application):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = uvicorn.Server(uvicorn.Config(application, log_level="critical"))
        thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = server.force_exit = True
            thread.join(10)


class RtspCamera(threading.Thread):
    """H.264 over RTSP, at 25 frames a second. `picture(n)` gives frame n, or None to hang up."""

    SDP = b"v=0\r\ns=belt\r\nt=0 0\r\nm=video 0 RTP/AVP 96\r\n"
    SDP += b"a=rtpmap:96 H264/90000\r\na=control:a\r\n"
    RTP_VERSION_2, PAYLOAD_TYPE, END_OF_FRAME = 128, 96, 128
    TICKS_PER_FRAME = 90_000 // 25

    def __init__(self, picture):
        super().__init__(daemon=True)
        self.picture, self.sent, self.connections = picture, 0, 0
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self.listener.getsockname()[1]}"
        self.start()

    def run(self):
        with suppress(OSError):
            while True:
                with self.listener.accept()[0] as client, suppress(OSError, StopIteration):
                    self.connections += 1
                    self.negotiate(client)
                    self.play(client)

    def negotiate(self, client):
        lines, method = client.makefile("rb"), None
        while method != b"PLAY":
            method = next(lines).split()[0]
            headers = dict(line.strip().split(b": ", 1) for line in iter(lines.__next__, b"\r\n"))
            body = self.SDP if method == b"DESCRIBE" else b""
            client.sendall(
                b"RTSP/1.0 200 OK\r\nCSeq: %s\r\nSession: 1\r\nContent-Length: %d\r\n"
                b"Transport: RTP/AVP/TCP;unicast;interleaved=0-1\r\n\r\n%s"
                % (headers[b"CSeq"], len(body), body)
            )

    def play(self, client):
        encoder, sequence = av.CodecContext.create("libx264", "w"), 0
        encoder.width, encoder.height, encoder.pix_fmt = 320, 240, "yuv420p"
        encoder.options = {"preset": "ultrafast", "tune": "zerolatency", "threads": "1", "qp": "30"}
        while True:
            self.sent += 1
            picture = self.picture(self.sent)
            if not picture:
                return
            data = b"".join(map(bytes, encoder.encode(av.VideoFrame.from_image(picture))))
            units = [unit.rstrip(b"\0") for unit in data.split(b"\0\0\1")[1:]]
            for unit in units:
                sequence += 1
                marker = self.END_OF_FRAME if unit is units[-1] else 0
                timestamp = self.TICKS_PER_FRAME * self.sent
                header = self.RTP_VERSION_2, self.PAYLOAD_TYPE | marker, sequence, timestamp, 1
                packet = struct.pack("!BBHII", *header) + unit
                client.sendall(struct.pack("!cBH", b"$", 0, len(packet)) + packet)
            time.sleep(0.04)
