"""ASGI middleware in front of the replicas: the API key, size limits, the queues and the metrics.

It runs in Ray's proxy, which sees the traffic of all replicas, and which would otherwise buffer a
body of any size before a replica could refuse it. Each replica also runs a gate, in case the proxy
was started without one.
"""

import asyncio
import json
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress

import prometheus_client as prometheus
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from coalray.serving.access import API_KEY, names_loopback, reason_to_refuse
from coalray.serving.forms import photo_start
from coalray.serving.memory import MemoryTrimmer
from coalray.serving.pages import PAGE_PATHS
from coalray.serving.queues import MAX_QUEUE, Queue, is_large
from coalray.serving.uploads import DISCONNECTED, Uploads, check_size

ANSWER_SECONDS = 30.0
MAX_ONGOING_REQUESTS = 8
"""How many requests a replica works on at once, which is also the largest batch."""
RAY_HEALTH_PATH = "/-/healthz"
PUBLIC_PATHS = PAGE_PATHS | {"/health"}
"""These need no key. They have their own queue, so that a busy server still reports its health."""
_MAX_PUBLIC_QUEUE = 16
_LARGE_PER_REPLICA = MAX_ONGOING_REQUESTS // 2
"""Large photos may take only half of the replicas' places, so that small ones pass them."""
_RECOUNT_SECONDS = 2
_ATTEMPTS = 3
_LATENCY_BUCKETS = 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 30
_HEADERS_BY_STATUS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}


class Gate:
    def __init__(
        self, app: ASGIApp, key_digest: str | None, count_replicas: Callable[[], int] = lambda: 1
    ) -> None:
        self._app, self._key_digest = app, key_digest
        self._uploads, self._memory = Uploads(), MemoryTrimmer()
        self._public_queue, self._main_queue = Queue(_MAX_PUBLIC_QUEUE), Queue(MAX_QUEUE)
        self._large_queue = Queue(MAX_QUEUE, at_once=_LARGE_PER_REPLICA)
        self._count_replicas = count_replicas
        self._following: asyncio.Task[None] | None = None
        self._is_closed, self._unfinished = False, 0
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
        ).set_function(lambda: self._main_queue.length + self._large_queue.length)

    def close(self) -> int:
        """Refuse requests from now on, and return how many earlier ones are unfinished."""
        self._is_closed = True
        return self._unfinished

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan" or scope["path"] == RAY_HEALTH_PATH:
            return await self._app(scope, receive, send)
        if scope["type"] != "http":
            return await send({"type": "websocket.close"})
        if self._is_closed:
            return await _refusal(503, "The server is stopping.")(scope, receive, send)
        started = time.perf_counter()
        self._unfinished += 1
        try:
            try:
                reply = await self._answer(scope, receive)
            except HTTPException as error:
                reply = _refusal(error.status_code, error.detail)
            if scope["path"] == "/detect":
                self._record_metrics(reply, time.perf_counter() - started)
            return await reply(scope, receive, send)
        finally:
            self._unfinished -= 1
            self._memory.trim_soon()

    async def _answer(self, scope: Scope, receive: Receive) -> Response:
        path, headers = scope["path"], dict(scope["headers"])
        declared_size = int(headers.get(b"content-length", 0))
        if path in PUBLIC_PATHS:
            if declared_size or b"transfer-encoding" in headers:
                raise HTTPException(413, f"{path} takes no body. Send photos to /detect.")
            body = await self._uploads.receive(receive)
            return await self._forward(scope, body, receive, self._public_queue)
        self._check_access(scope, headers)
        if path == "/metrics":
            text = prometheus.generate_latest(self._registry)
            return Response(text, media_type=prometheus.CONTENT_TYPE_PLAIN_0_0_4)
        check_size(declared_size)
        self._main_queue.check_room()
        # A request joins a queue only with its whole body, so slow senders cannot fill one.
        body = await self._uploads.receive(receive)
        start = photo_start(body, headers.get(b"content-type", b"").decode("latin-1"))
        if not is_large(body, start):
            return await self._forward(scope, body, receive, self._main_queue)
        if self._following is None or self._following.done():
            self._following = asyncio.create_task(self._follow_replicas())
        return await self._forward(scope, body, receive, self._large_queue)

    def _check_access(self, scope: Scope, headers: dict[bytes, bytes]) -> None:
        server_host = scope["server"][0] if scope.get("server") else ""
        reason = reason_to_refuse(headers.get(b"authorization", b""), server_host, self._key_digest)
        if reason:
            raise HTTPException(401, reason)
        # A client that sends no Host header is not a browser, so it is no other site's page.
        host = headers.get(b"host", b"localhost").decode("latin-1")
        if not self._key_digest and not names_loopback(host):
            raise HTTPException(
                401, f"Under any name but localhost, the server needs {API_KEY} set."
            )

    async def _follow_replicas(self) -> None:
        """Fit the large photos' turns to the number of replicas, while any are in their queue."""
        while self._large_queue.length:
            replicas = await asyncio.to_thread(self._count_replicas)
            await self._large_queue.resize(_LARGE_PER_REPLICA * max(1, replicas))
            await asyncio.sleep(_RECOUNT_SECONDS)

    async def _forward(self, scope: Scope, body: bytes, receive: Receive, queue: Queue) -> Response:
        """Pass a request on, and again if its replica dies. That is safe: no route has effects."""
        reply = None
        with suppress(TimeoutError):
            async with asyncio.timeout(ANSWER_SECONDS) as timeout, queue.turn(len(body)):
                for _ in range(_ATTEMPTS):
                    reply = await self._attempt(scope, body, receive)
                    # Ray's proxy swallows the cancellation by which a timeout would raise.
                    if reply or timeout.expired():
                        break
        if reply is None or _is_error_from_ray(reply):
            raise HTTPException(503, "No replica could answer. Try again shortly.")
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
                raise HTTPException(*DISCONNECTED)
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


def _refusal(status: int, detail: str) -> Response:
    return JSONResponse({"detail": detail}, status, _HEADERS_BY_STATUS.get(status))


def _is_error_from_ray(reply: Response) -> bool:
    """Tell Ray's errors, which are plain text, from the application's, which are JSON."""
    return reply.status_code >= 400 and "json" not in reply.headers.get("content-type", "")
