"""Joins the user's Ray cluster, or starts an embedded one that ends with the command."""

import logging
import os
import secrets
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import ray

from coalray.errors import UserError
from coalray.ray_backend import compat

_QUIET: dict[str, Any] = {"log_to_driver": False, "logging_level": logging.CRITICAL}
_OBJECT_STORE_BYTES = 256 * 2**20
"""The object store can be small, because images travel through the run folder."""
_LESS_BACKGROUND_WORK = {
    "RAY_enable_worker_prestart": "0",
    "RAY_enable_metrics_collection": "0",
    "RAY_task_events_report_interval_ms": "0",
}
"""An embedded cluster has no dashboard to show metrics and task events, and few cores to spare."""


def is_embedded() -> bool:
    """Tell whether the command starts its own cluster. A Ray job never does: it has RAY_ADDRESS."""
    return os.environ.get("RAY_ADDRESS", "local") in ("", "local")


@contextmanager
def connect(environment: dict[str, str] | None = None) -> Iterator[None]:
    """Connect to Ray for this block. Every process that Ray starts for it gets `environment`."""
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
        # Ray installs a SIGTERM handler that prints a crash report, so the earlier one goes back.
        signal.signal(signal.SIGTERM, on_termination)
        yield
    finally:
        ray.shutdown()


def start_embedded(**options: Any) -> None:
    """Start a cluster that listens on loopback only and contacts nothing outside."""
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    # A token for this cluster alone keeps the machine's other users out, and stays off the disk.
    os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))
    os.environ.update(_LESS_BACKGROUND_WORK)
    # Ray would lower its workers' priority so far that any busy program leaves them 3% of a core.
    os.environ["RAY_worker_niceness"] = "0"  # noqa: SIM112
    with compat.loopback_only(), compat.no_dashboard_process():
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
