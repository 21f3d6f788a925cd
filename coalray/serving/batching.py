"""Batches that form by themselves, from whatever arrives while the network is busy."""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Generic, TypeVar

A = TypeVar("A")
B = TypeVar("B")


class Batcher(Generic[A, B]):
    """Called from many threads. Nobody waits for company, so a lone call costs nothing."""

    def __init__(self, run: Callable[[Sequence[A]], Sequence[B]], most: int) -> None:
        self._run, self._most = run, most
        self._waiting: deque[tuple[A, Future[B]]] = deque()
        self._turn = threading.Lock()

    def __call__(self, item: A) -> B:
        self._waiting.append((item, own := Future[B]()))
        with self._turn:
            while not own.done():
                self._run_the_oldest()
        return own.result()

    def _run_the_oldest(self) -> None:
        batch = [self._waiting.popleft() for _ in range(min(self._most, len(self._waiting)))]
        try:
            results = self._run([item for item, _ in batch])
        except Exception as error:  # or the other threads would never be told
            for _, future in batch:
                future.set_exception(error)
        else:
            for (_, future), result in zip(batch, results, strict=True):
                future.set_result(result)
