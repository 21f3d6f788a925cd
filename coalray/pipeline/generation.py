"""The synthetic set on Ray Data. Workers write shards themselves, and only part numbers flow."""

import logging
import time
from typing import Any

import ray.data
import torch

from coalray.errors import StageError
from coalray.pipeline.display import Display, duration
from coalray.pipeline.placement import Placement
from coalray.pipeline.worker import tune_torch
from coalray.synth.job import PART_IMAGES, SynthJob

_TITLE = "synthetic images"
_MOST_ACTORS = 32


class _PartMaker:
    """Loads the generators and the belt once, then makes one part after another."""

    def __init__(self, job: SynthJob) -> None:
        tune_torch(1)
        self._job = job
        self._composer = job.composer(torch.device("cuda" if ray.get_gpu_ids() else "cpu"))

    def __call__(self, row: dict[str, Any]) -> dict[str, Any]:
        self._job.make(int(row["item"]), self._composer)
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
            raise StageError(f"Generation failed: {str(error).strip().splitlines()[-1]}") from error
        job.finish()
        board.show(_TITLE, "done", 1, f"in {duration(time.monotonic() - started)}")


def _parts(job: SynthJob, parts: list[int], placement: Placement) -> Any:
    context = ray.data.DataContext.get_current()
    context.enable_progress_bars = context.print_on_execution_start = False
    logging.getLogger("ray.data").setLevel(logging.CRITICAL)
    # Starting an actor takes longer than making a few parts.
    actors = max(1, min(placement.at_once, len(parts) // 4, _MOST_ACTORS))
    made = ray.data.from_items(parts, override_num_blocks=len(parts)).map(
        _PartMaker,
        fn_constructor_args=(job,),
        compute=ray.data.ActorPoolStrategy(min_size=1, max_size=actors, initial_size=actors),
        num_cpus=min(1, placement.cpus),
        num_gpus=placement.gpus,
    )
    return made.iter_batches(batch_size=1, prefetch_batches=0)
