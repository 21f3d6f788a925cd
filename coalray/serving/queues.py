"""The queues in which whole requests wait for a replica, and which photos count as large."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from PIL.JpegImagePlugin import JpegImageFile
from starlette.exceptions import HTTPException

from coalray.data.images import BadPhotoError, peek

MAX_QUEUE = 64
_LARGE_BYTES = 8 * 2**20
_MAX_QUEUE_BYTES = MAX_QUEUE * _LARGE_BYTES
_LARGE_JPEG_PIXELS = 10_000_000
_LARGE_PIXELS = 2_500_000
"""The limit for other formats, which cannot be decoded at a fraction of their size as JPEG can."""
_HEADER_BYTES = 128 * 2**10
"""Searching a whole damaged file for its header could block the event loop for seconds."""


def is_large(photo: bytes, start: int = 0) -> bool:
    """Tell whether the photo that begins at `start` may need much time or memory to decode."""
    if len(photo) > _LARGE_BYTES:
        return True
    header = photo[start : start + _HEADER_BYTES]
    try:
        image = peek(header)
    except BadPhotoError:
        return len(header) == _HEADER_BYTES  # Pillow needs the whole of a WebP and of some TIFFs.
    limit = _LARGE_JPEG_PIXELS if isinstance(image, JpegImageFile) else _LARGE_PIXELS
    return image.width * image.height > limit


class Queue:
    """Holds up to `capacity` requests, and lets `at_once` of them go on to the replicas."""

    def __init__(self, capacity: int, at_once: int | None = None) -> None:
        self.length = 0
        self._capacity, self._bytes = capacity, 0
        self.at_once = at_once or capacity
        self._turns = asyncio.Semaphore(self.at_once)

    async def resize(self, at_once: int) -> None:
        """Change how many go on at once. Only free turns are taken away, so this never waits."""
        while self.at_once < at_once:
            self._turns.release()
            self.at_once += 1
        while self.at_once > at_once and not self._turns.locked():
            await self._turns.acquire()
            self.at_once -= 1

    def check_room(self, size: int = 0) -> None:
        if self.length >= self._capacity or self._bytes + size > _MAX_QUEUE_BYTES:
            raise HTTPException(503, "Too many photos are waiting. Try again shortly.")

    @asynccontextmanager
    async def turn(self, size: int) -> AsyncIterator[None]:
        """Join the queue with a body of `size` bytes, and wait for its turn."""
        self.check_room(size)
        self.length += 1
        self._bytes += size
        try:
            async with self._turns:
                yield
        finally:
            self.length -= 1
            self._bytes -= size
