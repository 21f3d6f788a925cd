"""Publishes events to an MQTT broker, which announces the watch's death by its last will."""

import re
import socket
import time
import uuid
from collections import deque
from collections.abc import Callable
from urllib.parse import quote, unquote, urlsplit

from paho.mqtt.client import Client, MQTTv5
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.reasoncodes import ReasonCode

from coalray.errors import UserError
from coalray.video.addresses import redact
from coalray.video.events import Event
from coalray.video.outputs.delivery import OutageError, RefusalError

_PORTS = {"mqtt": 1883, "mqtts": 8883}
_AT_LEAST_ONCE = 1
_KEEPALIVE_SECONDS = 5
"""The broker sends the last will after one and a half times this long without a word."""
_TIMEOUT_SECONDS = 10
_POLL_SECONDS = 0.002
_STATUS_KINDS = "watch-started", "watch-stopped"
_KEPT_ACKNOWLEDGEMENTS = 100
_NOT_IN_A_TOPIC_LEVEL = re.compile(r"[/+#%\x00-\x1f\x7f-\x9f]")
_USAGE = (
    "MQTT takes an address such as mqtt://HOST or mqtts://USER:PASSWORD@HOST:PORT/TOPIC. "
    "Write any / ? # or % in a password as %2F %3F %23 or %25, and no + or # in the topic."
)


class Mqtt:
    """Each connection has a new client.

    Left to reconnect by itself, paho would send an old event again without its being marked late.
    It speaks MQTT 5, because under 3.1.1 a broker acknowledges even a message that it denies.
    """

    key = "mqtt"

    def __init__(self, url: str, watch: str, topic_name: str) -> None:
        try:
            self._url = urlsplit(url)
            self._port = self._url.port or _PORTS[self._url.scheme]
            self._host = (self._url.hostname or "").encode("idna").decode()
        except (ValueError, KeyError):
            raise UserError(_USAGE) from None
        prefix = unquote(self._url.path).strip("/") or "coalray"
        if self._url.scheme not in _PORTS or not self._host or re.search("[+#?@]", prefix):
            raise UserError(_USAGE)
        if self._url.query or "#" in url:
            raise UserError(_USAGE)
        self.title = f"The broker at {redact(url)}"
        self._watch = watch
        level = _NOT_IN_A_TOPIC_LEVEL.sub(lambda match: quote(match[0], safe=""), topic_name)
        self._events_topic = f"{prefix}/{level}/events"
        self._status_topic = f"{prefix}/{level}/status"
        # With one id for all its connections, the broker drops a dead one when the next is made.
        identity = uuid.uuid5(uuid.NAMESPACE_URL, f"{socket.gethostname()}/{self._status_topic}")
        self._client_id = f"coalray-{identity.hex[:12]}"
        self._client: Client | None = None
        self._acknowledgements: deque[tuple[int, ReasonCode]] = deque()
        """The broker's latest answers on this connection, each with its message's id."""
        self._heartbeat_id: int | None = None
        self._shown_alive = False
        """Whether the retained status may say that the watch is running."""

    def send(self, event: Event) -> None:
        try:
            self._publish(self._events_topic, event, retain=False)
            if event.event in _STATUS_KINDS:
                self._publish(self._status_topic, event, retain=True)
                self._shown_alive = event.event != "watch-stopped"
        except OutageError:
            self.close()
            raise

    def beat(self, heartbeat: Event) -> None:
        client, last_id = self._connected(), self._heartbeat_id
        self._shown_alive = True
        sent = client.publish(self._status_topic, heartbeat.to_json(), _AT_LEAST_ONCE, retain=True)
        self._heartbeat_id = sent.mid
        self._check_answer(last_id, self._status_topic)

    def close(self) -> None:
        if self._client:
            # A normal disconnection cancels the will, and a dead watch would then look alive.
            reason = "Disconnect with will message" if self._shown_alive else "Normal disconnection"
            self._client.disconnect(ReasonCode(PacketTypes.DISCONNECT, reason))
            self._client.loop_stop()
            self._client = None

    def _connected(self) -> Client:
        if not (self._client and self._client.is_connected()):
            self._connect()
        assert self._client
        return self._client

    def _connect(self) -> None:
        self.close()
        client = Client(
            CallbackAPIVersion.VERSION2,
            self._client_id,
            protocol=MQTTv5,
            reconnect_on_failure=False,
        )
        self._acknowledgements = deque(maxlen=_KEPT_ACKNOWLEDGEMENTS)
        self._heartbeat_id = None
        keep = self._acknowledgements.append
        client.on_publish = lambda _client, _data, mid, reason, _extra: keep((mid, reason))
        if self._url.username:
            password = self._url.password and unquote(self._url.password)
            client.username_pw_set(unquote(self._url.username), password)
        if self._url.scheme == "mqtts":
            client.tls_set()
        # The broker holds this text until the watch dies, so it cannot tell the time of death.
        will = Event.now("watch-lost", watch=self._watch, level="warn")
        text = will.model_dump_json(exclude_unset=True, exclude={"time", "clock"})
        client.will_set(self._status_topic, text, _AT_LEAST_ONCE, retain=True)
        answers: list[ReasonCode] = []
        client.on_connect = lambda _client, _data, _flags, reason, _extra: answers.append(reason)
        try:
            client.connect(self._host, self._port, _KEEPALIVE_SECONDS)
        except OSError as error:
            raise OutageError(f"cannot be reached ({error.strerror or 'timed out'})") from error
        self._client = client
        client.loop_start()
        _wait_until(lambda: bool(answers) or client.socket() is None)
        if not answers:
            raise OutageError("gives no answer")
        if answers[0].is_failure:
            raise OutageError(f"refuses the connection ({answers[0]})")

    def _publish(self, topic: str, event: Event, retain: bool) -> None:
        client = self._connected()
        message = client.publish(topic, event.to_json(), _AT_LEAST_ONCE, retain)
        try:
            _wait_until(lambda: message.is_published() or not client.is_connected())
            if message.is_published():
                self._check_answer(message.mid, topic)
                return
        except (RuntimeError, ValueError):  # paho raises these for a message that never left.
            pass
        raise OutageError("gives no answer")

    def _check_answer(self, message_id: int | None, topic: str) -> None:
        reason = dict(self._acknowledgements.copy()).get(message_id or 0)
        if reason is not None and reason.is_failure:
            raise RefusalError(f"refuses the topic {topic} ({reason})")


def _wait_until(condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + _TIMEOUT_SECONDS
    while not condition() and time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)
