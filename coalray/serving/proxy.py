"""What coalray adds to Ray's proxy: the gate, and a shorter way from it to a replica."""

import asyncio
from contextlib import suppress

from ray import serve
from ray.exceptions import RayError
from ray.serve.exceptions import RayServeException
from ray.serve.handle import DeploymentHandle
from starlette.middleware import Middleware
from starlette.types import ASGIApp, Receive, Scope, Send

from coalray.serving.access import key_digest
from coalray.serving.gate import Gate

APPLICATION, DEPLOYMENT = "coalray", "detector"
_PASSED_ON = "type", "method", "scheme", "server", "path", "query_string", "headers"


def middleware() -> list[Middleware]:
    """For RAY_SERVE_HTTP_PROXY_CALLBACK_IMPORT_PATH."""
    return [Middleware(_guarded)]


def _guarded(app: ASGIApp) -> ASGIApp:
    return Gate(_Shortcut(app), key_digest())


class _Shortcut:
    """The gate holds the whole photo, so one call will do. Ray would stream it, in five."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._handle: DeploymentHandle | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("path") != "/detect" or not (handle := self._replicas()):
            return await self._app(scope, receive, send)
        request = {name: scope[name] for name in _PASSED_ON}
        call = handle.remote(request, (await receive())["body"])
        try:
            messages = await call  # type: ignore[misc]
        except asyncio.CancelledError:
            call.cancel()
            raise
        except (RayError, RayServeException):
            return None  # as Ray's proxy does, and the gate asks again
        for message in messages:
            await send(message)

    def _replicas(self) -> DeploymentHandle | None:
        """None until the application is there, or if it was deployed under another name."""
        if self._handle is None:
            with suppress(KeyError):
                found = serve.get_deployment_handle(DEPLOYMENT, APPLICATION)
                self._handle = found.options(method_name="answer")
        return self._handle
