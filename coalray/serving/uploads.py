"""Receives the bodies of requests, within limits on their size, their time and their memory."""

import asyncio
import time
from dataclasses import dataclass, field

from starlette.exceptions import HTTPException
from starlette.types import Receive

MAX_BODY_BYTES = 32 * 2**20
UPLOAD_SECONDS = 30.0
DISCONNECTED = 499, "The client has gone."
"""No client sees this status, which is nginx's. It keeps such requests apart in the metrics."""
_BUFFER_BYTES = 512 * 2**20
"""The memory for all the bodies that have not fully arrived."""


def check_size(size: int) -> None:
    if size > MAX_BODY_BYTES:
        raise HTTPException(413, f"The request is larger than {MAX_BODY_BYTES // 2**20} MiB.")


@dataclass(eq=False)
class _Upload:
    timeout: asyncio.Timeout
    chunks: list[bytes] = field(default_factory=list)
    size: int = 0
    last_heard: float = field(default_factory=time.monotonic)


class Uploads:
    """The bodies that are arriving. When their buffer is full, a stalled one makes room."""

    def __init__(self) -> None:
        self._arriving: set[_Upload] = set()
        self._buffered_bytes = 0

    async def receive(self, receive: Receive) -> bytes:
        upload = _Upload(asyncio.timeout(UPLOAD_SECONDS))
        self._arriving.add(upload)
        try:
            async with upload.timeout:
                while True:
                    message = await receive()
                    if message["type"] != "http.request":
                        raise HTTPException(*DISCONNECTED)
                    if upload not in self._arriving:  # It was dropped just as this chunk came.
                        raise TimeoutError
                    self._append(upload, message.get("body", b""))
                    if not message.get("more_body"):
                        return b"".join(upload.chunks)
        except TimeoutError:
            if upload in self._arriving:
                detail = f"The photo took over {UPLOAD_SECONDS:g} s to arrive."
                raise HTTPException(408, detail) from None
            detail = "Too many photos are arriving, and this one was slow. Try again shortly."
            raise HTTPException(503, detail) from None
        finally:
            self._remove(upload)

    def _append(self, upload: _Upload, chunk: bytes) -> None:
        check_size(upload.size + len(chunk))
        now = upload.last_heard = time.monotonic()
        while self._buffered_bytes + len(chunk) > _BUFFER_BYTES:
            others = self._arriving - {upload}
            # Size times silence spares both a sender that is still sending and a small upload.
            stalled = max(others, key=lambda other: other.size * (now - other.last_heard))
            self._remove(stalled)
            if not stalled.timeout.expired():
                stalled.timeout.reschedule(0)
        upload.chunks.append(chunk)
        upload.size += len(chunk)
        self._buffered_bytes += len(chunk)

    def _remove(self, upload: _Upload) -> None:
        if upload in self._arriving:
            self._arriving.remove(upload)
            self._buffered_bytes -= upload.size
            upload.chunks.clear()
