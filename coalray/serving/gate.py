"""ASGI middleware in front of the replicas: the API key, size limits, the queue and the metrics.

It runs in Ray's proxy, which sees the traffic of all replicas, and which would otherwise buffer a
body of any size before a replica could refuse it. Each replica also runs a gate, in case the proxy
was started without one.
"""

import asyncio
import json
import time
from collections import Counter
from contextlib import suppress

import prometheus_client as prometheus
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from coalray.serving.access import reason_to_refuse

MAX_BODY_BYTES = 32 * 2**20
MAX_QUEUE = 64
UPLOAD_SECONDS = ANSWER_SECONDS = 30.0
RAY_HEALTH_PATH = "/-/healthz"
_PUBLIC_PATHS = "/", "/health"
"""These need no key. They have their own queue, so that a busy server still reports its health."""
_MAX_PUBLIC_QUEUE = 16
_ATTEMPTS = 3
_BUFFER_BYTES = 2**30
"""The memory for the bodies of all requests together."""
_SMALL_BODY_BYTES = 2**20
"""Larger bodies are refused once the buffer is half full, so they cannot crowd a camera out."""
_LATENCY_BUCKETS = 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 30
_HEADERS_BY_STATUS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}
_BUSY = 503, "Too many photos are waiting. Try again shortly."
_DISCONNECTED = 499, "The client has gone."


class _RefusedError(Exception):
    def __init__(self, status: int, detail: str) -> None:
        super().__init__(detail)
        self.response = JSONResponse({"detail": detail}, status, _HEADERS_BY_STATUS.get(status))


class Gate:
    def __init__(self, app: ASGIApp, key_digest: str | None) -> None:
        self._app, self._key_digest = app, key_digest
        self._queue_lengths = {"public": 0, "main": 0}
        self._buffered_bytes = 0
        registry = self._registry = prometheus.CollectorRegistry()
        self._latency = prometheus.Histogram(
            "coalray_request_seconds",
            "Time to answer /detect, by status.",
            ["status"],
            buckets=_LATENCY_BUCKETS,
            registry=registry,
        )
        self._detections = prometheus.Counter(
            "coalray_detections", "Objects reported, by class.", ["class"], registry=registry
        )
        prometheus.Gauge(
            "coalray_queue_length", "Requests that wait or are being answered.", registry=registry
        ).set_function(lambda: self._queue_lengths["main"])

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan" or scope["path"] == RAY_HEALTH_PATH:
            return await self._app(scope, receive, send)
        if scope["type"] != "http":
            return await send({"type": "websocket.close"})
        started = time.perf_counter()
        try:
            reply = await self._answer(scope, receive)
        except _RefusedError as error:
            reply = error.response
        if scope["path"] == "/detect":
            self._record_metrics(reply, time.perf_counter() - started)
        return await reply(scope, receive, send)

    async def _answer(self, scope: Scope, receive: Receive) -> Response:
        path, headers = scope["path"], dict(scope["headers"])
        if path not in _PUBLIC_PATHS:
            server_host = scope["server"][0] if scope.get("server") else ""
            authorization = headers.get(b"authorization", b"")
            reason = reason_to_refuse(authorization, server_host, self._key_digest)
            if reason:
                raise _RefusedError(401, reason)
        if path == "/metrics":
            text = prometheus.generate_latest(self._registry)
            return Response(text, media_type=prometheus.CONTENT_TYPE_PLAIN_0_0_4)
        _check_size(int(headers.get(b"content-length", 0)), path)
        self._check_queue(path)
        body = bytearray()
        try:
            # A request joins the queue only with its whole body, so slow senders cannot fill it.
            await self._receive_body(body, path, receive)
            self._check_queue(path)
            return await self._forward(scope, bytes(body), receive)
        finally:
            self._buffered_bytes -= len(body)

    def _check_queue(self, path: str) -> None:
        limit = _MAX_PUBLIC_QUEUE if path in _PUBLIC_PATHS else MAX_QUEUE
        if self._queue_lengths[_queue_of(path)] >= limit:
            raise _RefusedError(*_BUSY)

    async def _receive_body(self, body: bytearray, path: str, receive: Receive) -> None:
        try:
            async with asyncio.timeout(UPLOAD_SECONDS):
                while True:
                    message = await receive()
                    if message["type"] != "http.request":
                        raise _RefusedError(*_DISCONNECTED)
                    chunk = message.get("body", b"")
                    body += chunk
                    self._buffered_bytes += len(chunk)
                    _check_size(len(body), path)
                    limit = _BUFFER_BYTES // 2 if len(body) > _SMALL_BODY_BYTES else _BUFFER_BYTES
                    if chunk and self._buffered_bytes > limit:
                        raise _RefusedError(*_BUSY)
                    if not message.get("more_body"):
                        return
        except TimeoutError:
            raise _RefusedError(
                408, f"The photo took over {UPLOAD_SECONDS:g} s to arrive."
            ) from None

    async def _forward(self, scope: Scope, body: bytes, receive: Receive) -> Response:
        """Pass a request on, and again if its replica dies. That is safe: no route has effects."""
        reply, queue = None, _queue_of(scope["path"])
        self._queue_lengths[queue] += 1
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(ANSWER_SECONDS) as timeout:
                    for _ in range(_ATTEMPTS):
                        reply = await self._attempt(scope, body, receive)
                        # Ray's proxy swallows the cancellation by which a timeout would raise.
                        if reply or timeout.expired():
                            break
        finally:
            self._queue_lengths[queue] -= 1
        if reply is None or _is_error_from_ray(reply):
            raise _RefusedError(503, "No replica answers. Try again shortly.")
        return reply

    async def _attempt(self, scope: Scope, body: bytes, receive: Receive) -> Response | None:
        """Call the application once, and return None if it sends no whole reply.

        Ray's proxy sends none when the replica dies, the client disconnects or it is cancelled.
        """
        unread: list[Message] = [{"type": "http.request", "body": body}]
        messages: list[Message] = []
        disconnected = False

        async def replay() -> Message:
            nonlocal disconnected
            message = unread.pop() if unread else await receive()
            if message["type"] == "http.disconnect":
                disconnected = True
            return message

        async def keep(message: Message) -> None:
            messages.append(message)

        await self._app(dict(scope), replay, keep)
        if len(messages) < 2:  # a reply is a start message and at least one body message
            if disconnected:
                raise _RefusedError(*_DISCONNECTED)
            return None
        start = messages[0]
        content = b"".join(message.get("body", b"") for message in messages)
        reply = Response(content, start["status"])
        reply.raw_headers = [(name, value) for name, value in start["headers"]]
        return reply

    def _record_metrics(self, reply: Response, seconds: float) -> None:
        self._latency.labels(reply.status_code).observe(seconds)
        if reply.status_code == 200:
            found = json.loads(bytes(reply.body))["predictions"]
            for name, count in Counter(item["class"] for item in found).items():
                self._detections.labels(name).inc(count)


def _queue_of(path: str) -> str:
    return "public" if path in _PUBLIC_PATHS else "main"


def _is_error_from_ray(reply: Response) -> bool:
    """Tell Ray's errors, which are plain text, from the application's, which are JSON."""
    return reply.status_code >= 400 and "json" not in reply.headers.get("content-type", "")


def _check_size(size: int, path: str) -> None:
    if size and path in _PUBLIC_PATHS:
        raise _RefusedError(413, f"{path} takes no body. Send photos to /detect.")
    if size > MAX_BODY_BYTES:
        raise _RefusedError(413, f"The request is larger than {MAX_BODY_BYTES // 2**20} MiB.")
