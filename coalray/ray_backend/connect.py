"""Joining the user's Ray cluster, or starting a private one that ends with the command."""

import logging
import os
import secrets
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

import ray
from ray._private import node, ray_constants

from coalray.errors import UserError

_QUIET: dict[str, Any] = {"log_to_driver": False, "logging_level": logging.CRITICAL}
_OBJECT_STORE_BYTES = 256 * 2**20
"""Images travel through the run folder, not through Ray."""
_THRIFT = {
    "RAY_enable_worker_prestart": "0",
    "RAY_enable_metrics_collection": "0",
    "RAY_task_events_report_interval_ms": "0",
}
"""An idle Ray process takes a hundredth of a core, and on two cores they add up."""


def is_embedded() -> bool:
    """Ray sets RAY_ADDRESS inside a job, so a job always uses its own cluster."""
    return os.environ.get("RAY_ADDRESS", "local") in ("", "local")


@contextmanager
def connect(environment: dict[str, str] | None = None) -> Iterator[None]:
    """environment: for every process that Ray starts for this command."""
    options = {"runtime_env": {"env_vars": environment}} if environment else {}
    if ray.is_initialized():
        yield
        return
    on_termination = signal.getsignal(signal.SIGTERM)
    try:
        if is_embedded():
            start_embedded(**options)
        else:
            _join(os.environ["RAY_ADDRESS"], **options)
        signal.signal(signal.SIGTERM, on_termination)  # Ray's own prints a crash report
        yield
    finally:
        ray.shutdown()


def start_embedded(**options: Any) -> None:
    """A cluster that listens on loopback only and contacts nothing outside."""
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    os.environ[ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR] = "0"
    # A token for this cluster alone keeps the machine's other users out, and stays off the disk.
    os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))
    os.environ.update(_THRIFT)
    with (
        # Ray read the variable above when it was imported.
        mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),
        # With the dashboard and statistics both off, Ray still starts the dashboard's process,
        # whose one remaining act is to ask the clouds' metadata addresses where it is.
        mock.patch.object(node.Node, "start_api_server"),
        # Nobody reads the logs as they come, and there is nothing to scale.
        mock.patch.object(node.Node, "start_log_monitor"),
        mock.patch.object(node.Node, "start_monitor"),
    ):
        ray.init(
            "local",
            include_dashboard=False,
            object_store_memory=_OBJECT_STORE_BYTES,
            **_QUIET,
            **options,
        )


def _join(address: str, **options: Any) -> None:
    if "://" in address:
        raise UserError(
            f"RAY_ADDRESS is {address}, but a command runs on a node of its cluster, with "
            "RAY_ADDRESS=auto or HOST:6379. From elsewhere, use `ray job submit`."
        )
    try:
        ray.init(address, **_QUIET, **options)
    except (ConnectionError, ValueError, ray.exceptions.AuthenticationError) as error:
        raise UserError(
            f"Cannot join the Ray cluster at RAY_ADDRESS={address}: {str(error).splitlines()[0]} "
            "Unset RAY_ADDRESS to run on this machine alone."
        ) from error
