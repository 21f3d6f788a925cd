"""Events to a URL, in order, from a thread of their own."""

import threading
import time
from collections import deque
from collections.abc import Callable

import httpx

from coalray.errors import UserError
from coalray.video.sources import shown

_MOST_WAITING = 10_000
_PATIENCE_SECONDS, _FAREWELL_SECONDS, _LONGEST_PAUSE = 3600, 10, 15
_MOST_SERVER_ERRORS = 8


class Webhook(threading.Thread):
    def __init__(self, url: str, say: Callable[[str], None]) -> None:
        super().__init__(daemon=True)
        if not url.startswith(("http://", "https://")):
            raise UserError("--webhook takes an http:// or https:// address.")
        self._url, self._say = url, say
        self._waiting: deque[tuple[float, str]] = deque()
        self._changed = threading.Condition()
        self.start()

    def post(self, event: str) -> None:
        with self._changed:
            if len(self._waiting) >= _MOST_WAITING:
                del self._waiting[1]  # the first is on its way
                self._say("The webhook is too far behind, and misses an old event.")
            self._waiting.append((time.monotonic(), event))
            self._changed.notify_all()

    def close(self) -> int:
        """Gives the number of events that are still not sent, after a short wait."""
        with self._changed:
            self._changed.wait_for(lambda: not self._waiting, _FAREWELL_SECONDS)
            return len(self._waiting)

    def run(self) -> None:
        with httpx.Client(timeout=5, headers={"Content-Type": "application/json"}) as client:
            while True:
                with self._changed:
                    self._changed.wait_for(lambda: self._waiting)
                self._deliver(client, *self._waiting[0])
                with self._changed:
                    self._waiting.popleft()
                    self._changed.notify_all()

    def _deliver(self, client: httpx.Client, queued: float, event: str) -> None:
        """An outage is sat out. An event that the receiver chokes on must not block the next."""
        pause, server_errors, name = 0.25, 0, f"The webhook at {shown(self._url)}"
        while True:
            try:
                status = client.post(self._url, content=event).status_code
            except (httpx.HTTPError, httpx.InvalidURL):
                status = 0
            if 200 <= status < 300:
                return
            server_errors += status == 500
            fault = f"answers {status}" if status else "gives no answer"
            passing = status in (0, 408, 429) or (
                status >= 500 and server_errors < _MOST_SERVER_ERRORS
            )
            if not passing or time.monotonic() - queued > _PATIENCE_SECONDS:
                return self._say(f"{name} {fault}, and misses an event.")
            if pause == 0.25:
                self._say(f"{name} {fault}. Trying on.")
            time.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE)
