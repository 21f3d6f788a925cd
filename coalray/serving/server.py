"""`coalray serve`: the application on a cluster, until it is interrupted."""

import logging
import os
import socket
import threading
from collections.abc import Callable

from ray import serve

from coalray.data.storage import Folder
from coalray.detector.card import find_model
from coalray.errors import UserError
from coalray.runtime.connection import connect, is_embedded
from coalray.serving.api import API_KEY, is_loopback
from coalray.serving.deployment import bind


def run_server(model: Folder, host: str, port: int, ready: Callable[[], None]) -> None:
    key = os.environ.get(API_KEY)
    if not key and not is_loopback(host):
        raise UserError(f"Others could reach {host}. Set {API_KEY}, which clients must then send.")
    application = bind(*find_model(model), key)
    _check_free(host, port)
    with connect():
        if serve.status().proxies:
            raise UserError(
                "Ray Serve already runs on the cluster at RAY_ADDRESS, and this would replace what "
                "it serves. Use `serve deploy`, or unset RAY_ADDRESS."
            )
        quiet = {"log_level": "WARNING", "enable_access_log": False}
        logging.getLogger("ray.serve").disabled = True
        serve.start(http_options={"host": host, "port": port}, logging_config=quiet)
        try:
            serve.run(application, name="coalray", logging_config=quiet)
            ready()
            threading.Event().wait()
        finally:
            if not is_embedded():
                serve.shutdown()


def _check_free(host: str, port: int) -> None:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        socket.create_server((host, port), family=family).close()
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "unknown host"
        raise UserError(
            f"Cannot listen on {host}:{port}: {cause}. Change --host or --port."
        ) from error
