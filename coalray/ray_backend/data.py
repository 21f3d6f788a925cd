"""The synthetic set on Ray Data. Workers write the shards, so Ray carries only part numbers."""

import logging
import time
from collections.abc import Iterable
from functools import lru_cache, partial
from typing import Any

import ray.data

from coalray.errors import StageError
from coalray.pipeline.display import Display, duration
from coalray.pipeline.request import Failure
from coalray.ray_backend.logs import Log, cause_of
from coalray.ray_backend.placement import Placement
from coalray.ray_backend.training.worker import assigned_device
from coalray.synth.job import PART_IMAGES, SynthJob
from coalray.synth.mix import Mixer
from coalray.training.process import tune_torch

_TITLE = "synthetic images"
_MOST_TASKS = 32
_LEAST_PARTS_PER_TASK = 4
"""Starting a worker takes longer than making a few parts."""


def generate(job: SynthJob, placement: Placement, display: Display) -> None:
    missing, images = job.missing_parts(), job.settings.images
    with display.board({_TITLE: _TITLE}) as board:
        board.show(_TITLE, "starting")
        started = time.monotonic()
        try:
            for done, _ in enumerate(_make_parts(job, missing, placement), start=1):
                parts = job.parts - len(missing) + done
                left = duration((time.monotonic() - started) / done * (len(missing) - done))
                count = f"{min(parts * PART_IMAGES, images)}/{images}"
                board.show(_TITLE, "making", parts / job.parts, f"{count}  {left} left")
        except ray.exceptions.RayError as error:
            log = Log(job.folder).write_failure(error)
            raise StageError(str(Failure("Generation failed", cause_of(error), log))) from error
        job.finish()
        board.show(_TITLE, "done", 1, f"in {duration(time.monotonic() - started)}")


def _make_parts(job: SynthJob, parts: list[int], placement: Placement) -> Iterable[object]:
    """Yield once for each part, as it is finished."""
    if not parts:
        return []
    context = ray.data.DataContext.get_current()
    context.enable_progress_bars = False
    context.print_on_execution_start = False
    logging.getLogger("ray.data").setLevel(logging.CRITICAL)
    tasks = max(1, min(placement.at_once, len(parts) // _LEAST_PARTS_PER_TASK, _MOST_TASKS))
    made = ray.data.from_items(parts, override_num_blocks=len(parts)).map(
        partial(_make_part, job=job),
        compute=ray.data.TaskPoolStrategy(tasks),
        num_cpus=min(1, placement.cpus),
        num_gpus=placement.gpus,
        max_calls=0,  # With a GPU, Ray would otherwise start a new worker for every part.
    )
    return made.iter_batches(batch_size=1, prefetch_batches=0)


def _make_part(row: dict[str, Any], job: SynthJob) -> dict[str, Any]:
    job.make(int(row["item"]), _mixer(job))
    return row


@lru_cache(maxsize=1)
def _mixer(job: SynthJob) -> Mixer:
    """Load the generators once in each worker, which Ray reuses for one part after another."""
    tune_torch(1)
    return job.mixer(assigned_device())
