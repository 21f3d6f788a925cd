"""A webhook and a Mosquitto broker on loopback, which record what they get and can fail."""

import json
import socket
import subprocess
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion

from benchmarks.harness.ports import free_port

Json = dict[str, Any]

_START_SECONDS = 20


def wait_for_port(port: int) -> None:
    deadline = time.monotonic() + _START_SECONDS
    while time.monotonic() < deadline:
        with suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)):
            return
        time.sleep(0.05)
    raise TimeoutError(f"Nothing listens on port {port}.")


class WebhookReceiver(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _WebhookHandler)
        self.url = f"http://127.0.0.1:{self.server_port}/hook"
        self.answer: Callable[[Json], int] = lambda _: 204
        """This gives the status for an event, and may take its time."""
        self.events: list[Json] = []
        """The events that were accepted, each with the time of that as `received`."""
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def close(self) -> None:
        self.shutdown()
        self.server_close()


class _WebhookHandler(BaseHTTPRequestHandler):
    server: WebhookReceiver

    def do_POST(self) -> None:
        with suppress(OSError, ValueError):  # The sender may be killed at any point.
            event = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            status = self.server.answer(event)
            if status < 300:
                self.server.events.append(event | {"received": time.time()})
            self.send_response(status)
            self.end_headers()

    def log_message(self, *_: Any) -> None:
        """Log nothing."""


class Broker:
    """Mosquitto, with a subscriber whose session outlasts a restart of the broker."""

    def __init__(self, folder: Path, extra_settings: str = "allow_anonymous true") -> None:
        self.port = free_port()
        self.url = f"mqtt://127.0.0.1:{self.port}"
        self.messages: list[tuple[str, Json]] = []
        self._settings = folder / "mosquitto.conf"
        # Without `user`, a broker that root starts becomes a user who cannot write the folder.
        self._settings.write_text(
            f"user root\nlistener {self.port} 127.0.0.1\n{extra_settings}\n"
            f"persistence true\npersistence_location {folder}/\n"
        )
        self._subscriber: Client | None = None
        self.start()

    def start(self) -> None:
        command = ["mosquitto", "-c", str(self._settings)]
        self._process = subprocess.Popen(command, stderr=subprocess.DEVNULL)
        wait_for_port(self.port)

    def stop(self) -> None:
        self._process.terminate()
        self._process.wait()

    def subscribe(self) -> None:
        def record(_client: Client, _data: None, message: MQTTMessage) -> None:
            self.messages.append((message.topic, json.loads(message.payload)))

        subscribed = threading.Event()
        client = Client(CallbackAPIVersion.VERSION2, "control-room", clean_session=False)
        client.on_message, client.on_subscribe = record, lambda *_: subscribed.set()
        client.reconnect_delay_set(1, 1)
        client.connect("127.0.0.1", self.port)
        client.subscribe("#", qos=1)
        client.loop_start()
        subscribed.wait(_START_SECONDS)
        self._subscriber = client

    def received(self, last_level: str) -> list[Json]:
        return [event for topic, event in self.messages if topic.endswith(f"/{last_level}")]

    def close(self) -> None:
        if self._subscriber:
            self._subscriber.disconnect()
            self._subscriber.loop_stop()
        self.stop()
