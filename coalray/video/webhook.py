"""Posts events to a URL in order, from a thread, so that a slow receiver delays no alarm."""

import threading
import time
from collections import deque
from collections.abc import Callable

import httpx

from coalray.errors import UserError
from coalray.video.sources import redact

_MAX_WAITING = 10_000
_TIMEOUT_SECONDS = 5
_RETRY_FOR_SECONDS = 3600
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.25, 15
_CLOSE_SECONDS = 10
_MAX_INTERNAL_ERRORS = 8
"""An event that gets status 500 this often is dropped, or it would block all later events."""
_NO_ANSWER = 0
_TEMPORARY_STATUSES = _NO_ANSWER, 408, 429


class Webhook(threading.Thread):
    def __init__(self, url: str, warn: Callable[[str], None]) -> None:
        super().__init__(daemon=True)
        if not url.startswith(("http://", "https://")):
            raise UserError("--webhook takes an http:// or https:// address.")
        self._url, self._warn = url, warn
        self._waiting: deque[tuple[float, str]] = deque()
        self._changed = threading.Condition()
        self.start()

    def post(self, event: str) -> None:
        with self._changed:
            if len(self._waiting) >= _MAX_WAITING:
                del self._waiting[1]  # the first one is being delivered
                self._warn("The webhook is too far behind, and misses an old event.")
            self._waiting.append((time.monotonic(), event))
            self._changed.notify_all()

    def close(self) -> int:
        """Wait briefly for the queue to empty, and return the number of events left unsent."""
        with self._changed:
            self._changed.wait_for(lambda: not self._waiting, _CLOSE_SECONDS)
            return len(self._waiting)

    def run(self) -> None:
        headers = {"Content-Type": "application/json"}
        with httpx.Client(timeout=_TIMEOUT_SECONDS, headers=headers) as client:
            while True:
                with self._changed:
                    self._changed.wait_for(lambda: self._waiting)
                self._deliver(client, *self._waiting[0])
                with self._changed:
                    self._waiting.popleft()
                    self._changed.notify_all()

    def _deliver(self, client: httpx.Client, queued_at: float, event: str) -> None:
        """Post one event, retrying with exponential backoff while the failure may be temporary."""
        name = f"The webhook at {redact(self._url)}"
        pause, internal_errors = _FIRST_PAUSE_SECONDS, 0
        while True:
            try:
                status = client.post(self._url, content=event).status_code
            except (httpx.HTTPError, httpx.InvalidURL):
                status = _NO_ANSWER
            if 200 <= status < 300:
                return
            if status == 500:
                internal_errors += 1
            fault = "gives no answer" if status == _NO_ANSWER else f"answers {status}"
            temporary = status in _TEMPORARY_STATUSES or (
                status >= 500 and internal_errors < _MAX_INTERNAL_ERRORS
            )
            if not temporary or time.monotonic() - queued_at > _RETRY_FOR_SECONDS:
                self._warn(f"{name} {fault}, and misses an event.")
                return
            if pause == _FIRST_PAUSE_SECONDS:
                self._warn(f"{name} {fault}. Trying on.")
            time.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)
