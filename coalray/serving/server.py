"""`coalray serve`: runs the application, and redeploys it whenever its model changes."""

import logging
import os
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress

import ray
from ray import serve
from ray.exceptions import RayError

from coalray.errors import UserError
from coalray.inference.card import ModelCard, model_name
from coalray.inference.detector import has_cuda
from coalray.ray_backend import compat
from coalray.ray_backend.connect import connect, is_embedded
from coalray.serving.access import API_KEY, KEY_DIGEST, is_loopback, key_digest
from coalray.serving.deployment import Scaling, bind, load_checked_model
from coalray.serving.gate import ANSWER_SECONDS
from coalray.serving.proxy import APPLICATION, close_gate
from coalray.serving.updates import follow_model
from coalray.serving.uploads import UPLOAD_SECONDS

ENVIRONMENT = {
    "RAY_SERVE_HTTP_PROXY_CALLBACK_IMPORT_PATH": "coalray.serving.proxy.middleware",
    # Nothing blocks an event loop, so a request need not hop between threads.
    "RAY_SERVE_RUN_USER_CODE_IN_SEPARATE_THREAD": "0",
    "RAY_SERVE_RUN_ROUTER_IN_SEPARATE_LOOP": "0",
}
_QUIET = {"log_level": "WARNING", "enable_access_log": False}
_STOP_POLL_SECONDS = 0.2


def run_server(
    model: str,
    host: str,
    port: int,
    scaling: Scaling,
    on_ready: Callable[[ModelCard], None],
    say: Callable[[str], None],
) -> None:
    key = key_digest()
    if not key and not is_loopback(host):
        raise UserError(f"Others could reach {host}. Set {API_KEY}, which clients must then send.")
    card, graph = load_checked_model(model)
    _check_port_is_free(host, port)
    environment = dict(ENVIRONMENT)
    if key:
        environment[KEY_DIGEST] = key
    with connect(environment):
        if serve.status().proxies:
            raise UserError(
                "Ray Serve already runs on the cluster at RAY_ADDRESS, and this would replace what "
                "it serves. Use `serve deploy`, or unset RAY_ADDRESS."
            )
        if ray.cluster_resources().get("GPU") and not has_cuda():
            say("Serving on CPUs. To use the GPU, install onnxruntime-gpu in place of onnxruntime.")
        logging.getLogger("ray.serve").disabled = True
        serve.start(http_options={"host": host, "port": port}, logging_config=_QUIET)
        try:
            _deploy(card, graph, scaling)
            on_ready(card)
            _redeploy_on_change(model, card, scaling, say)
        except KeyboardInterrupt:
            _finish_requests(say)
        finally:
            if not is_embedded():
                serve.shutdown()


def _deploy(card: ModelCard, graph: bytes, scaling: Scaling) -> None:
    serve.run(bind(card, graph, scaling), name=APPLICATION, logging_config=_QUIET)


def _redeploy_on_change(
    model: str, first: ModelCard, scaling: Scaling, say: Callable[[str], None]
) -> None:
    """Deploy each new model, until Ctrl-C or SIGTERM."""
    served: ModelCard | None = first

    def switch_to(latest: ModelCard) -> None:
        nonlocal served
        if latest != served:
            card, graph = load_checked_model(model)
            served = None  # If this fails, Serve keeps trying it until another is deployed.
            _deploy(card, graph, scaling)
            served = card
            say(f"Now serving the new model in {model}: {model_name(card.version)}.")

    def warn(cause: str) -> None:
        say(f"The earlier model goes on serving. {cause}")

    follow_model(model, switch_to, warn, stopping=threading.Event())


def _finish_requests(say: Callable[[str], None]) -> None:
    """Refuse new requests, and wait for those under way. Ray Serve's own shutdown drops them."""

    def unfinished() -> int:
        return sum(compat.call_in_serve_proxies(close_gate))

    deadline = time.monotonic() + UPLOAD_SECONDS + ANSWER_SECONDS
    with suppress(RayError):  # The signal may have ended Ray's processes too.
        if unfinished():
            say("Stopping once the requests under way are answered. Ctrl-C stops at once.")
        while unfinished() and time.monotonic() < deadline:
            time.sleep(_STOP_POLL_SECONDS)


def _check_port_is_free(host: str, port: int) -> None:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        socket.create_server((host, port), family=family).close()
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "unknown host"
        raise UserError(
            f"Cannot listen on {host}:{port}: {cause}. Change --host or --port."
        ) from error
