"""Making a stage's parts on Ray Data. Workers store them, so Ray Data carries only part numbers."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import ray.data

from coalray.errors import StageError
from coalray.pipeline.display import Display, duration
from coalray.pipeline.request import Failure
from coalray.ray_backend.logs import Log, cause_of
from coalray.ray_backend.placement import Placement
from coalray.store.folder import Folder

_MOST_TASKS = 32
_LEAST_PARTS_PER_TASK = 3
"""Starting a worker takes longer than making a few parts."""


def make_parts(
    make: Callable[[int], None], parts: list[int], placement: Placement, gpus: float = 0
) -> Iterable[object]:
    """Call `make` for each part in the workers, and yield once for each as it is finished.

    Ray reuses a worker for one part after another, unless it has `gpus`, which it then frees.
    """
    if not parts:
        return []
    context = ray.data.DataContext.get_current()
    context.enable_progress_bars = False
    context.print_on_execution_start = False
    logging.getLogger("ray.data").setLevel(logging.CRITICAL)
    workers = max(1, min(placement.at_once, len(parts) // _LEAST_PARTS_PER_TASK, _MOST_TASKS))
    made = ray.data.from_items(parts, override_num_blocks=len(parts)).map(
        partial(_make_part, make=make),
        compute=ray.data.TaskPoolStrategy(workers),
        num_cpus=min(1, placement.cpus),
        num_gpus=gpus or None,
    )
    return made.iter_batches(batch_size=1, prefetch_batches=0)


def _make_part(row: dict[str, Any], make: Callable[[int], None]) -> dict[str, Any]:
    make(int(row["item"]))
    return row


@contextmanager
def stage_progress(
    title: str, folder: Folder, total: int, part_size: int, display: Display
) -> Iterator[Callable[[Iterable[object], int], None]]:
    """Show a stage of `total` items while this block runs, and explain any failure of Ray's.

    The block gets a function that waits for `make_parts`, given how many parts are missing.
    """
    with display.board({title: title}) as board:
        board.show(title, "starting")
        started = time.monotonic()

        def wait_for(made: Iterable[object], missing: int) -> None:
            for done, _ in enumerate(made, start=1):
                items = max(0, total - (missing - done) * part_size)
                left = duration((time.monotonic() - started) / done * (missing - done))
                board.show(title, "making", items / total, f"{items}/{total}  {left} left")

        try:
            yield wait_for
        except ray.exceptions.RayError as error:
            log = Log(folder).write_failure(error)
            failure = Failure(f"Making the {title} failed", cause_of(error), log)
            raise StageError(str(failure)) from error
        board.show(title, "done", 1, f"in {duration(time.monotonic() - started)}")
