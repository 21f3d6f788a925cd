"""Running coalray as a user does, and waiting for what it starts."""

import ipaddress
import os
import select
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import psutil

from benchmarks.harness import ports

CHECKOUT = Path(__file__).parents[1]
COALRAY = [sys.executable, "-m", "coalray"]
PATH = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"

_WORKER = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
_WORKERS = int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", "1"))
_OWN_PORTS = iter(ports.PORTS[_WORKER::_WORKERS])


def coalray(*arguments, **environment):
    command = [*COALRAY, *map(str, arguments)]
    inherited = {name: value for name, value in os.environ.items() if "TELEMETRY" not in name}
    return subprocess.run(
        command, capture_output=True, text=True, env=inherited | environment, check=False
    )


@contextmanager
def background(*command, **options):
    """A process that is gone, with all of its descendants, when the block ends."""
    with psutil.Popen([str(part) for part in command], **options) as process:
        try:
            yield process
        finally:
            with suppress(psutil.NoSuchProcess):
                for member in [process, *process.children(recursive=True)]:
                    with suppress(psutil.NoSuchProcess):
                        member.kill()


def free_port():
    """A port from this pytest worker's own share."""
    return ports.free_port(_OWN_PORTS)


def wait_until(condition, process=None, seconds=300):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert process is None or process.poll() is None, "the process ended early"
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.2)
    return result


def wait_for_http(url, process=None, headers=None):
    def answers():
        with suppress(httpx.TransportError):
            return httpx.get(url, headers=headers, trust_env=False).status_code == 200

    wait_until(answers, process, seconds=120)


def wait_for_ray_head(url, process, headers):
    """A head's dashboard answers before the agent that starts jobs does. Logs come from that."""
    wait_for_http(f"{url}/api/v0/logs?node_ip=127.0.0.1", process, headers)


def is_running(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


@contextmanager
def no_outside_contact():
    """An environment that sends outside HTTP to a proxy here, where nothing may arrive."""
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        address = f"http://127.0.0.1:{proxy.getsockname()[1]}"
        yield {
            "http_proxy": address,
            "https_proxy": address,
            "no_proxy": "127.0.0.1",
            # What conftest.py switches off, the product must switch off for itself.
            "RAY_USAGE_STATS_ENABLED": "1",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "1",
        }
        assert select.select([proxy], [], [], 0)[0] == []


def is_loopback(address):
    ip = ipaddress.ip_address(address.ip)
    return (getattr(ip, "ipv4_mapped", None) or ip).is_loopback
