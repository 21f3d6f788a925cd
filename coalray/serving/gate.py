"""What stands before the replicas: the key, the limits, the queue and the metrics.

It runs inside Ray's proxy, which would otherwise buffer any body before a replica could refuse it,
and which sees the traffic of all replicas. Each replica has one too, for a proxy that lacks it.
"""

import asyncio
import json
import time
from collections import Counter
from contextlib import suppress

import prometheus_client as prometheus
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from coalray.serving.access import refusal

MAX_BODY_BYTES = 32 * 2**20
MAX_QUEUE, _MAX_OPEN, _TRIES = 64, 16, 3
UPLOAD_SECONDS = ANSWER_SECONDS = 30.0
_ALL_BODIES_BYTES, _SMALL_BODY_BYTES = 2**30, 2**20
"""Larger bodies get half of the room, so that they cannot crowd a camera out."""
_OPEN = "/", "/health"
RAYS_PROBE = "/-/healthz"
_BUCKETS = 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 30
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}


class _RefusedError(Exception):
    """With a status and its cause."""


_BUSY = 503, "Too many photos are waiting. Try again shortly."
_GONE = 499, "The client has gone."


class Gate:
    def __init__(self, app: ASGIApp, key: str | None) -> None:
        """key: its digest."""
        self._app, self._key = app, key
        self._queued: Counter[bool] = Counter()
        self._held_bytes = 0
        registry = self._registry = prometheus.CollectorRegistry()
        self._seconds = prometheus.Histogram(
            "coalray_request_seconds",
            "Time to answer /detect, by status.",
            ["status"],
            buckets=_BUCKETS,
            registry=registry,
        )
        self._found = prometheus.Counter(
            "coalray_detections", "Objects reported, by class.", ["class"], registry=registry
        )
        prometheus.Gauge(
            "coalray_queue_length", "Requests that wait or are being answered.", registry=registry
        ).set_function(lambda: self._queued[False])

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan" or scope["path"] == RAYS_PROBE:
            return await self._app(scope, receive, send)
        if scope["type"] != "http":
            return await send({"type": "websocket.close"})
        started = time.perf_counter()
        try:
            reply = await self._answer(scope, receive)
        except _RefusedError as error:
            status, cause = error.args
            reply = JSONResponse({"detail": cause}, status, _HEADERS.get(status))
        if scope["path"] == "/detect":
            self._count(reply, time.perf_counter() - started)
        return await reply(scope, receive, send)

    async def _answer(self, scope: Scope, receive: Receive) -> Response:
        path, headers = scope["path"], dict(scope["headers"])
        given, arrived_at = headers.get(b"authorization", b""), (scope.get("server") or [""])[0]
        if path not in _OPEN and (cause := refusal(given, arrived_at, self._key)):
            raise _RefusedError(401, cause)
        if path == "/metrics":
            text = prometheus.generate_latest(self._registry)
            return Response(text, media_type=prometheus.CONTENT_TYPE_PLAIN_0_0_4)
        _check_size(int(headers.get(b"content-length", 0)), path)
        self._check_room(path)
        body = bytearray()
        try:
            await self._receive(body, path, receive)  # a slow sender takes no place in the queue
            self._check_room(path)
            return await self._forward(scope, bytes(body), receive)
        finally:
            self._held_bytes -= len(body)

    def _check_room(self, path: str) -> None:
        """Open paths have a queue of their own, so a busy server is still a healthy one."""
        if self._queued[path in _OPEN] >= (_MAX_OPEN if path in _OPEN else MAX_QUEUE):
            raise _RefusedError(*_BUSY)

    async def _receive(self, body: bytearray, path: str, receive: Receive) -> None:
        try:
            async with asyncio.timeout(UPLOAD_SECONDS):
                while (message := await receive())["type"] == "http.request":
                    body += (chunk := message.get("body", b""))
                    self._held_bytes += len(chunk)
                    _check_size(len(body), path)
                    share = 0.5 if len(body) > _SMALL_BODY_BYTES else 1
                    if chunk and self._held_bytes > share * _ALL_BODIES_BYTES:
                        raise _RefusedError(*_BUSY)
                    if not message.get("more_body"):
                        return
        except TimeoutError:
            raise _RefusedError(
                408, f"The photo took over {UPLOAD_SECONDS:g} s to arrive."
            ) from None
        raise _RefusedError(*_GONE)

    async def _forward(self, scope: Scope, body: bytes, receive: Receive) -> Response:
        """A request whose replica died is asked again, since asking changes nothing."""
        reply = None
        self._queued[is_open := scope["path"] in _OPEN] += 1
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(ANSWER_SECONDS) as limit:
                    for _ in range(_TRIES):
                        if (reply := await self._ask(scope, body, receive)) or limit.expired():
                            break
        finally:
            self._queued[is_open] -= 1
        if not reply or (
            reply.status_code >= 400 and "json" not in reply.headers.get("content-type", "")
        ):
            raise _RefusedError(503, "No replica answers. Try again shortly.")  # in Ray's place
        return reply

    async def _ask(self, scope: Scope, body: bytes, receive: Receive) -> Response | None:
        """Ray's proxy sends nothing if the replica dies, the client goes, or it is cancelled."""
        unread: list[Message] = [{"type": "http.request", "body": body}]
        messages: list[Message] = []
        gone = False

        async def replay() -> Message:
            nonlocal gone
            message = unread.pop() if unread else await receive()
            gone |= message["type"] == "http.disconnect"
            return message

        async def keep(message: Message) -> None:
            messages.append(message)

        await self._app(dict(scope), replay, keep)
        if len(messages) < 2:
            if gone:
                raise _RefusedError(*_GONE)
            return None
        reply = Response(b"".join(m.get("body", b"") for m in messages), messages[0]["status"])
        reply.raw_headers = [(name, value) for name, value in messages[0]["headers"]]
        return reply

    def _count(self, reply: Response, seconds: float) -> None:
        self._seconds.labels(reply.status_code).observe(seconds)
        if reply.status_code == 200:
            found = json.loads(bytes(reply.body))["predictions"]
            for name, count in Counter(item["class"] for item in found).items():
                self._found.labels(name).inc(count)


def _check_size(size: int, path: str) -> None:
    if size and path in _OPEN:
        raise _RefusedError(413, f"{path} takes no body. Send photos to /detect.")
    if size > MAX_BODY_BYTES:
        raise _RefusedError(413, f"The request is larger than {MAX_BODY_BYTES >> 20} MiB.")
