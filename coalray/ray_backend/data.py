"""The synthetic set on Ray Data. Workers write shards themselves, and only part numbers flow."""

import logging
import time
from functools import lru_cache, partial
from typing import Any

import ray.data

from coalray.errors import StageError
from coalray.pipeline.display import Display, duration
from coalray.ray_backend.placement import Placement
from coalray.ray_backend.worker import assigned_device
from coalray.synth.job import PART_IMAGES, SynthJob
from coalray.synth.mix import Mixer
from coalray.training.process import tune_torch

_TITLE = "synthetic images"
_MOST_TASKS = 32


@lru_cache(maxsize=1)
def _mixer(job: SynthJob) -> Mixer:
    """Ray reuses a worker for one part after another, so each loads the generators once."""
    tune_torch(1)
    return job.mixer(assigned_device())


def _make_part(row: dict[str, Any], job: SynthJob) -> dict[str, Any]:
    job.make(int(row["item"]), _mixer(job))
    return row


def generate(job: SynthJob, placement: Placement, display: Display) -> None:
    missing = job.missing_parts()
    with display.board([_TITLE]) as board:
        board.show(_TITLE, "starting")
        started = time.monotonic()
        try:
            for done, _ in enumerate(_parts(job, missing, placement) if missing else (), start=1):
                parts = job.parts - len(missing) + done
                left = duration((time.monotonic() - started) / done * (len(missing) - done))
                count = f"{min(parts * PART_IMAGES, job.settings.images)}/{job.settings.images}"
                board.show(_TITLE, "making", parts / job.parts, f"{count}  {left} left")
        except ray.exceptions.RayError as error:
            raise StageError(f"Generation failed: {getattr(error, 'cause', error)}") from error
        job.finish()
        board.show(_TITLE, "done", 1, f"in {duration(time.monotonic() - started)}")


def _parts(job: SynthJob, parts: list[int], placement: Placement) -> Any:
    context = ray.data.DataContext.get_current()
    context.enable_progress_bars = context.print_on_execution_start = False
    logging.getLogger("ray.data").setLevel(logging.CRITICAL)
    # Starting a worker takes longer than making a few parts.
    tasks = max(1, min(placement.at_once, len(parts) // 4, _MOST_TASKS))
    made = ray.data.from_items(parts, override_num_blocks=len(parts)).map(
        partial(_make_part, job=job),
        compute=ray.data.TaskPoolStrategy(tasks),
        num_cpus=min(1, placement.cpus),
        num_gpus=placement.gpus,
        max_calls=0,  # With a GPU, Ray would otherwise start a new worker for every part.
    )
    return made.iter_batches(batch_size=1, prefetch_batches=0)
