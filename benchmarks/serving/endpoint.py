"""Compares `coalray serve` with the same model in process. The client shares the same cores."""

import asyncio
import io
import os
import re
import statistics
import sys
import time
from collections import Counter
from collections.abc import Coroutine, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import cycle, islice
from typing import Any, NamedTuple

import psutil
from PIL import Image

from benchmarks.harness.ports import free_port
from benchmarks.harness.testbed import kill_tree
from benchmarks.harness.watching import memory
from coalray.data.images import decode
from coalray.inference.detector import Detector

_CLIENTS = 12
_ROUNDS = 5
_ROUND_REQUESTS, _LONE_REQUESTS = 400, 40
_OVERLOAD_FACTOR, _OVERLOAD_SECONDS = 5, 10
_RECOVERED_SECONDS = 0.05
"""The server has recovered from an overload when it answers this quickly again."""
_WARM_UP_SECONDS = 25
"""This gives the autoscaler time to add replicas."""
_MAX_IDLE_SECONDS = 4
"""The server may have closed a connection that has been idle for longer."""
_LARGE_PHOTOS, _LARGE_SIZE = 16, (9000, 7000)
_STALLED_UPLOADS, _STALLED_BYTES = 68, 8 * 2**20
_FRAME_SIZE, _FRAME_BYTES = (3840, 2160), 3 * 2**20
_SETTLE_SECONDS = 8
"""The server gives memory back to the system 5 s after a request."""
_HEAD = b"POST /detect HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n"


class Reply(NamedTuple):
    status: int
    seconds: float


class Client:
    """A minimal keep-alive HTTP client. A library's client would take a fifth of a core."""

    def __init__(self, port: int, photos: Sequence[bytes]) -> None:
        self._port, self._requests = port, cycle([_HEAD % len(photo) + photo for photo in photos])
        self._idle: list[tuple[float, asyncio.StreamReader, asyncio.StreamWriter]] = []

    async def post(self) -> Reply:
        """Send the next photo. A broken connection gives status 0."""
        started = time.perf_counter()
        try:
            if self._idle and started - self._idle[-1][0] < _MAX_IDLE_SECONDS:
                _, reader, writer = self._idle.pop()
            else:
                reader, writer = await asyncio.open_connection("127.0.0.1", self._port)
            writer.write(next(self._requests))
            head = await reader.readuntil(b"\r\n\r\n")
            await reader.readexactly(int(re.findall(rb"content-length: (\d+)", head)[0]))
        except (OSError, EOFError):
            return Reply(0, time.perf_counter() - started)
        self._idle.append((time.perf_counter(), reader, writer))
        status = int(head.split()[1])
        return Reply(status, time.perf_counter() - started)

    async def wait_for(self, server: psutil.Popen) -> None:
        while (await self.post()).status != 200:
            if server.poll() is not None:
                sys.exit(1)
            await asyncio.sleep(0.5)

    async def burst(self, requests: int, clients: int) -> list[Reply]:
        async def one_client() -> list[Reply]:
            return [await self.post() for _ in range(requests // clients)]

        parts = await asyncio.gather(*(one_client() for _ in range(clients)))
        return [reply for part in parts for reply in part]

    async def per_second(self, requests: int) -> float:
        started = time.perf_counter()
        replies = await self.burst(requests, _CLIENTS)
        return sum(reply.status == 200 for reply in replies) / (time.perf_counter() - started)


@contextmanager
def _serving(model: str, *options: str) -> Iterator[tuple[psutil.Popen, int]]:
    port = free_port()
    command = [sys.executable, "-m", "coalray", "serve", model, f"--port={port}", *options]
    server = psutil.Popen(command, stdout=sys.stderr)
    try:
        yield server, port
    finally:
        kill_tree(server)


def measure(model: str, photos: Sequence[bytes], requests: int) -> dict[str, Any]:
    with _serving(model) as (server, port):
        return asyncio.run(_measure(server, Client(port, photos), model, photos, requests))


def measure_large_photos(model: str, photo: bytes) -> dict[str, Any]:
    """Measure what large photos and stalled uploads do to the memory and to other requests."""
    # A second replica's memory would hide whether the first one's comes back.
    with _serving(model, "--max-replicas=1") as (server, port):
        return asyncio.run(_measure_large_photos(server, port, photo))


async def _measure(
    server: psutil.Popen, client: Client, model: str, photos: Sequence[bytes], requests: int
) -> dict[str, Any]:
    await client.wait_for(server)
    figures = await _lone(client, Detector.load(model), photos)
    warm_until = time.monotonic() + _WARM_UP_SECONDS
    while time.monotonic() < warm_until:
        await client.per_second(_ROUND_REQUESTS)
    figures |= await _throughput(client, Detector.load(model, threads=1), photos)
    figures["replicas"] = len(replicas_of(server))
    figures |= await _overload(client, _OVERLOAD_FACTOR * figures["http_per_second"])
    held = [memory(server)]
    for _ in range(4):
        await client.burst(requests // 4, _CLIENTS)
        held.append(memory(server))
    figures[f"mb_over_{requests}_requests"] = [round(size / 1e6) for size in held]
    return figures | await _killed(client, server)


async def _lone(client: Client, detector: Detector, photos: Sequence[bytes]) -> dict[str, Any]:
    """Measure the latency of one photo at a time. In process, that photo has every core."""
    in_process, over_http = [], []
    for _ in range(_ROUNDS):
        for photo in photos[:_LONE_REQUESTS]:
            started = time.perf_counter()
            detector.detect(photo)
            in_process.append(time.perf_counter() - started)
        over_http += [reply.seconds for reply in await client.burst(_LONE_REQUESTS, 1)]
    in_process_ms = 1000 * statistics.median(in_process)
    http_ms = 1000 * statistics.median(over_http)
    figures = {
        "lone_in_process_ms": in_process_ms,
        "lone_http_ms": http_ms,
        "lone_extra_ms": http_ms - in_process_ms,
    }
    return {name: round(value, 1) for name, value in figures.items()}


async def _throughput(
    client: Client, detector: Detector, photos: Sequence[bytes]
) -> dict[str, Any]:
    """Measure photos per second. In process, each core takes its own photo, which is fastest."""
    in_process, over_http = [], []
    for _ in range(_ROUNDS):
        started = time.perf_counter()
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            list(pool.map(detector.detect, islice(cycle(photos), _ROUND_REQUESTS)))
        in_process.append(_ROUND_REQUESTS / (time.perf_counter() - started))
        over_http.append(await client.per_second(_ROUND_REQUESTS))
    ratios = [http / local for http, local in zip(over_http, in_process, strict=True)]
    return {
        "in_process_per_second": round(statistics.median(in_process)),
        "http_per_second": round(statistics.median(over_http)),
        "http_over_in_process": round(statistics.median(ratios), 2),
    }


async def _overload(client: Client, rate: float) -> dict[str, Any]:
    """Send requests at a fixed rate, whether or not earlier ones have been answered."""
    started, sent = time.perf_counter(), []
    for number in range(int(rate * _OVERLOAD_SECONDS)):
        await asyncio.sleep(started + number / rate - time.perf_counter())
        sent.append(asyncio.create_task(client.post()))
    ended = time.perf_counter()
    while True:
        reply = await client.post()
        if reply.status == 200 and reply.seconds <= _RECOVERED_SECONDS:
            break
    recovery = time.perf_counter() - ended
    replies = await asyncio.gather(*sent)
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


async def _measure_large_photos(server: psutil.Popen, port: int, photo: bytes) -> dict[str, Any]:
    small = Client(port, [photo])
    large = {kind: _enlarged(photo, _LARGE_SIZE, kind) for kind in ("JPEG", "PNG")}
    # An enlarged photo compresses far better than a camera's frame, so it is padded.
    frames = Client(port, [_enlarged(photo, _FRAME_SIZE, "JPEG").ljust(_FRAME_BYTES, b"\0")])
    await small.wait_for(server)
    rows = [await _beside("Nothing", asyncio.sleep(1, []), small, server)]
    for kind, data in large.items():
        load = Client(port, [data]).burst(_LARGE_PHOTOS, _LARGE_PHOTOS)
        title = f"{_LARGE_PHOTOS} {kind}s of 63 MP and {len(data) / 1e6:.0f} MB"
        rows.append(await _beside(title, load, small, server))
    title = f"{_STALLED_UPLOADS} stalled uploads, beside 4K frames"
    rows.append(await _beside(title, _stall(port), frames, server))
    return {"large_photos": rows}


def _enlarged(photo: bytes, size: tuple[int, int], kind: str) -> bytes:
    file = io.BytesIO()
    picture = decode(photo).resize(size, Image.Resampling.NEAREST)
    picture.save(file, kind, quality=98, subsampling=0, compress_level=1)
    return file.getvalue()


async def _stall(port: int) -> list[Reply]:
    """Send the first half of many requests, and give them up a few seconds later."""
    writers = []
    for _ in range(_STALLED_UPLOADS):
        _, writer = await asyncio.open_connection("127.0.0.1", port)
        writer.write(_HEAD % (2 * _STALLED_BYTES) + bytes(_STALLED_BYTES))
        await writer.drain()
        writers.append(writer)
    await asyncio.sleep(3)
    for writer in writers:
        writer.close()
    return []


async def _beside(
    title: str, load: Coroutine[None, None, list[Reply]], client: Client, server: psutil.Process
) -> dict[str, Any]:
    """Send the client's photos one by one while a load runs, and watch the server's memory."""
    running, replies, peak = asyncio.create_task(load), [], 0
    while not running.done():
        replies.append(await client.post())
        peak = max(peak, await asyncio.to_thread(memory, server))
        await asyncio.sleep(0.1)
    await asyncio.sleep(_SETTLE_SECONDS)
    delays = [1000 * reply.seconds for reply in replies]
    return {
        "load": title,
        "its statuses": dict(Counter(reply.status for reply in running.result())),
        "other statuses": dict(Counter(reply.status for reply in replies)),
        "other median ms": round(statistics.median(delays)),
        "other slowest ms": round(max(delays)),
        "peak MB": round(peak / 1e6),
        "MB after": round(memory(server) / 1e6),
    }


def replicas_of(server: psutil.Process) -> list[psutil.Process]:
    found = []
    for process in server.children(recursive=True):
        with suppress(psutil.Error):
            title = " ".join(process.cmdline()[:1])
            if "ServeReplica" in title:
                found.append(process)
    return found
