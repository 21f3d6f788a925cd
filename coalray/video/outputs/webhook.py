"""Posts events to a URL."""

from collections import Counter
from contextlib import suppress

import httpx

from coalray.errors import UserError
from coalray.video.addresses import redact
from coalray.video.events import Event
from coalray.video.outputs.delivery import OutageError, RefusalError

_TIMEOUT = httpx.Timeout(60, connect=3)
"""A slow receiver may already be acting on an event, so it is long before that is sent again."""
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

    def close(self) -> None:
        self._client.close()


def _is_web_address(url: str) -> bool:
    with suppress(httpx.InvalidURL, ValueError):
        parsed = httpx.URL(url)
        parsed.host.encode("idna")  # This refuses a host with an empty label, as a socket would.
        return parsed.scheme in ("http", "https") and bool(parsed.host)
    return False
