"""What coalray adds to Ray's proxy: the gate, and a shorter way from it to a replica."""

import asyncio
import contextvars
import math
import os
import time
from collections.abc import Coroutine
from contextlib import suppress
from functools import partial
from typing import Any

import grpc
from ray import serve
from ray.exceptions import RayError
from ray.serve.exceptions import RayServeException
from ray.serve.handle import DeploymentHandle
from starlette.middleware import Middleware
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from coalray.ray_backend import compat
from coalray.serving.access import key_digest
from coalray.serving.gate import RAYS_PROBE, Gate

APPLICATION, DEPLOYMENT = "coalray", "detector"
_PASSED_ON = "type", "method", "scheme", "server", "path", "query_string", "headers"
_LOOK_SECONDS = 2
_MOST_OVER_GRPC = 3 * 2**20
"""It is quicker than an actor call, but Ray limits a message to 4 MiB."""


def middleware() -> list[Middleware]:
    """For RAY_SERVE_HTTP_PROXY_CALLBACK_IMPORT_PATH."""
    for name in "grpc_proxy", "https_proxy", "http_proxy":  # or gRPC would send the photos there
        os.environ.pop(name, None)
    return [Middleware(_guarded)]


def _guarded(app: ASGIApp) -> ASGIApp:
    return Gate(_Shortcut(app), key_digest())


class _Shortcut:
    """The gate holds the whole photo, so one call will do. Ray would stream it, in five."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._handle: DeploymentHandle[Any] | None = None
        self._looked_at, self._healthy = -math.inf, True

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("path") == RAYS_PROBE:
            await self._app(scope, receive, partial(self._overhear, send))
        # A proxy that is draining must count its requests, or it would end beneath them.
        elif scope.get("path") == "/detect" and self._healthy and (handle := self._replicas()):
            request = {name: scope[name] for name in _PASSED_ON}
            call = _answer(handle, request, (await receive())["body"])
            for message in await _unless_the_client_goes(call, receive):
                await send(message)
        else:
            await self._app(scope, receive, send)

    async def _overhear(self, send: Send, message: Message) -> None:
        if "status" in message:
            self._healthy = message["status"] == 200
        await send(message)

    def _replicas(self) -> DeploymentHandle[Any] | None:
        """None until the application is there, or if it was deployed under another name."""
        if self._handle is None and time.monotonic() - self._looked_at > _LOOK_SECONDS:
            self._looked_at = time.monotonic()  # looking blocks the proxy
            with suppress(KeyError):
                found = serve.get_deployment_handle(DEPLOYMENT, APPLICATION)
                self._handle = compat.with_transport(found.options(method_name="answer"), grpc=True)
        return self._handle


async def _answer(handle: DeploymentHandle[Any], request: Scope, body: bytes) -> list[Message]:
    """Nothing if the replica dies, as from Ray's proxy. The gate then asks again."""
    if len(body) > _MOST_OVER_GRPC:
        handle = compat.with_transport(handle, grpc=False)
    call = handle.remote(request, body)
    try:
        return await call
    except asyncio.CancelledError:
        call.cancel()
        raise
    except (RayError, RayServeException, grpc.RpcError):
        return []


async def _unless_the_client_goes(
    call: Coroutine[None, None, list[Message]], receive: Receive
) -> list[Message]:
    # Ray keeps a request's details in the context, and those of the last one must not be taken.
    answer = asyncio.create_task(call, context=contextvars.Context())
    gone = asyncio.ensure_future(receive())
    try:
        await asyncio.wait([answer, gone], return_when=asyncio.FIRST_COMPLETED)
        return answer.result() if answer.done() else []
    finally:
        gone.cancel()
        answer.cancel()
