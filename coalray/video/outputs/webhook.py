"""Posts events to a URL."""

import threading
from collections import Counter
from contextlib import suppress

import httpx

from coalray.errors import UserError
from coalray.video.addresses import redact
from coalray.video.events import Event
from coalray.video.outputs.delivery import OutageError, RefusalError

_TIMEOUT = httpx.Timeout(60, connect=3)
"""The wait is long, because a slow receiver may be acting on an event that a retry would repeat."""
_TEMPORARY_CLIENT_ERRORS = httpx.codes.REQUEST_TIMEOUT, httpx.codes.TOO_MANY_REQUESTS
_MAX_INTERNAL_ERRORS = 8
"""If one event gets status 500 this often in a row, the event itself may be the cause."""


class Webhook:
    key = "webhook"

    def __init__(self, url: str) -> None:
        if not _is_web_address(url):
            raise UserError("The webhook takes an http:// or https:// address.")
        self.title = f"The webhook at {redact(url)}"
        self._url = url
        self._client = httpx.Client(timeout=_TIMEOUT, headers={"Content-Type": "application/json"})
        self._internal_errors: Counter[str] = Counter()
        self._beating: threading.Thread | None = None
        self._heartbeat_failure: Exception | None = None

    def send(self, event: Event) -> None:
        try:
            reply = self._client.post(self._url, content=event.to_json())
        except httpx.HTTPError as error:
            raise OutageError("gives no answer") from error
        status = reply.status_code
        is_temporary = reply.is_server_error or status in _TEMPORARY_CLIENT_ERRORS
        if status == httpx.codes.INTERNAL_SERVER_ERROR and event.event != "heartbeat":
            self._internal_errors[event.id] += 1
            is_temporary = self._internal_errors[event.id] < _MAX_INTERNAL_ERRORS
        if reply.is_success:
            del self._internal_errors[event.id]
        elif is_temporary:
            raise OutageError(f"answers {status}")
        else:
            raise RefusalError(f"answers {status}")

    def beat(self, heartbeat: Event) -> None:
        """Post it on a connection of its own, unless the last one is still unanswered."""
        failure = self._heartbeat_failure
        if not (self._beating and self._beating.is_alive()):
            self._beating = threading.Thread(target=self._post_beat, args=[heartbeat], daemon=True)
            self._beating.start()
        if failure:
            raise failure.with_traceback(None)

    def close(self) -> None:
        self._client.close()

    def _post_beat(self, heartbeat: Event) -> None:
        try:
            self.send(heartbeat)
            self._heartbeat_failure = None
        except Exception as error:  # The next call of `beat` raises it.
            self._heartbeat_failure = error


def _is_web_address(url: str) -> bool:
    with suppress(httpx.InvalidURL, ValueError):
        parsed = httpx.URL(url)
        parsed.host.encode("idna")  # This refuses a host with an empty label, as a socket would.
        return parsed.scheme in ("http", "https") and bool(parsed.host)
    return False
