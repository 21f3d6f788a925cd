"""Ports on loopback for the servers that benchmarks and tests start."""

import socket
from collections.abc import Iterator
from contextlib import suppress

PORTS = range(20_000, 32_768)
"""Ray's workers take the ports below these, and the system hands those above to any socket."""
_UNUSED = iter(PORTS)


def free_port(candidates: Iterator[int] = _UNUSED) -> int:
    """Return a port that stays free until its server takes it, however late that is."""
    for port in candidates:
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise OSError("no port is free")
