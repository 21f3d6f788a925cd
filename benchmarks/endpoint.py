"""`coalray serve` beside the same model in process. The client shares the machine's cores."""

import asyncio
import os
import re
import statistics
import sys
import time
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import cycle, islice
from typing import Any, NamedTuple

import psutil

from benchmarks.testbed import free_port, kill_tree
from benchmarks.watching import memory
from coalray.inference.detector import Detector

_CLIENTS, _ROUNDS, _ROUND_REQUESTS, _LONE_REQUESTS = 12, 5, 400, 40
_OVERLOAD, _OVERLOAD_SECONDS = 5, 10


class Reply(NamedTuple):
    status: int
    seconds: float


class Client:
    """Bare HTTP on kept connections, since a library's client would take a fifth of a core."""

    def __init__(self, port: int, photos: Sequence[bytes]) -> None:
        head = b"POST /detect HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n"
        self._port, self._requests = port, cycle([head % len(photo) + photo for photo in photos])
        self._idle: list[tuple[float, asyncio.StreamReader, asyncio.StreamWriter]] = []

    async def post(self) -> Reply:
        """Status 0 is a broken connection."""
        started = time.perf_counter()
        try:
            if self._idle and started - self._idle[-1][0] < 4:  # or the server may have closed it
                _, reader, writer = self._idle.pop()
            else:
                reader, writer = await asyncio.open_connection("127.0.0.1", self._port)
            writer.write(next(self._requests))
            head = await reader.readuntil(b"\r\n\r\n")
            await reader.readexactly(int(re.findall(rb"content-length: (\d+)", head)[0]))
        except (OSError, EOFError):
            return Reply(0, time.perf_counter() - started)
        self._idle.append((time.perf_counter(), reader, writer))
        return Reply(int(head[9:12]), time.perf_counter() - started)

    async def burst(self, requests: int, clients: int) -> list[Reply]:
        async def one_client() -> list[Reply]:
            return [await self.post() for _ in range(requests // clients)]

        parts = await asyncio.gather(*(one_client() for _ in range(clients)))
        return [reply for part in parts for reply in part]

    async def per_second(self, requests: int) -> float:
        started, replies = time.perf_counter(), await self.burst(requests, _CLIENTS)
        return sum(reply.status == 200 for reply in replies) / (time.perf_counter() - started)


def measure(model: str, photos: Sequence[bytes], requests: int) -> dict[str, Any]:
    command = [sys.executable, "-m", "coalray", "serve", model, f"--port={(port := free_port())}"]
    server = psutil.Popen(command, stdout=sys.stderr)
    try:
        return asyncio.run(_measure(server, Client(port, photos), model, photos, requests))
    finally:
        kill_tree(server)


async def _measure(
    server: psutil.Popen, client: Client, model: str, photos: Sequence[bytes], requests: int
) -> dict[str, Any]:
    while (await client.post()).status != 200:
        if server.poll() is not None:
            sys.exit(1)
        await asyncio.sleep(0.5)
    figures = await _lone(client, Detector.load(model), photos)
    warm_until = time.monotonic() + 25  # for the replicas that the load brings
    while time.monotonic() < warm_until:
        await client.per_second(_ROUND_REQUESTS)
    figures |= await _throughput(client, Detector.load(model, threads=1), photos)
    figures["replicas"] = len(replicas_of(server))
    figures |= await _overload(client, _OVERLOAD * figures["http_per_second"])
    held = [memory(server)]
    for _ in range(4):
        await client.burst(requests // 4, _CLIENTS)
        held.append(memory(server))
    figures[f"mb_over_{requests}_requests"] = [round(size / 1e6) for size in held]
    return figures | await _killed(client, server)


async def _lone(client: Client, detector: Detector, photos: Sequence[bytes]) -> dict[str, Any]:
    """In process, the photo has every core."""
    here, there = [], []
    for _ in range(_ROUNDS):
        for photo in photos[:_LONE_REQUESTS]:
            started = time.perf_counter()
            detector.detect(photo)
            here.append(time.perf_counter() - started)
        there += [reply.seconds for reply in await client.burst(_LONE_REQUESTS, 1)]
    ours, theirs = (1000 * statistics.median(seconds) for seconds in (here, there))
    figures = {"lone_in_process_ms": ours, "lone_http_ms": theirs, "lone_extra_ms": theirs - ours}
    return {name: round(value, 1) for name, value in figures.items()}


async def _throughput(
    client: Client, detector: Detector, photos: Sequence[bytes]
) -> dict[str, Any]:
    """In process, each core works on a photo of its own, which is the quickest way."""
    here, there = [], []
    for _ in range(_ROUNDS):
        started = time.perf_counter()
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            list(pool.map(detector.detect, islice(cycle(photos), _ROUND_REQUESTS)))
        here.append(_ROUND_REQUESTS / (time.perf_counter() - started))
        there.append(await client.per_second(_ROUND_REQUESTS))
    return {
        "in_process_per_second": round(statistics.median(here)),
        "http_per_second": round(statistics.median(there)),
        "http_over_in_process": round(statistics.median(map(float.__truediv__, there, here)), 2),
    }


async def _overload(client: Client, rate: float) -> dict[str, Any]:
    """Requests go out by the clock, whether or not earlier ones have been answered."""
    started, sent = time.perf_counter(), []
    for number in range(int(rate * _OVERLOAD_SECONDS)):
        await asyncio.sleep(started + number / rate - time.perf_counter())
        sent.append(asyncio.create_task(client.post()))
    ended = time.perf_counter()
    while (reply := await client.post()).status != 200 or reply.seconds > 0.05:
        pass
    recovery, replies = time.perf_counter() - ended, await asyncio.gather(*sent)
    refusals = [1000 * reply.seconds for reply in replies if reply.status == 503] or [0]
    return {
        "overload_sent_per_second": round(len(sent) / (ended - started)),
        "overload_statuses": dict(Counter(reply.status for reply in replies)),
        "overload_503_median_ms": round(statistics.median(refusals), 1),
        "overload_recovery_seconds": round(recovery, 2),
    }


async def _killed(client: Client, server: psutil.Process) -> dict[str, Any]:
    load = asyncio.create_task(client.burst(_ROUND_REQUESTS, _CLIENTS))
    await asyncio.sleep(1)
    for replica in replicas_of(server):
        replica.kill()
    started = time.perf_counter()
    while (await client.post()).status != 200:
        await asyncio.sleep(0.1)
    return {
        "all_replicas_killed_back_in_seconds": round(time.perf_counter() - started, 1),
        "statuses_meanwhile": dict(Counter(reply.status for reply in await load)),
    }


def replicas_of(server: psutil.Process) -> list[psutil.Process]:
    found = []
    for process in server.children(recursive=True):
        with suppress(psutil.Error):
            found += [process] * ("ServeReplica" in " ".join(process.cmdline()[:1]))
    return found
