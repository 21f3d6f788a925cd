"""The synthetic set on Ray Data. Workers write the shards, so Ray Data carries only part numbers.

Pasting needs no GPU. Where there is one, a single actor holds it and draws for all the workers.
"""

import logging
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property, lru_cache, partial
from typing import Any

import numpy as np
import ray.data
import torch
from numpy.typing import NDArray
from torch import Tensor

from coalray.errors import StageError
from coalray.gan.models.interface import Generator
from coalray.gan.spec import GeneratorSpec
from coalray.pipeline.display import Display, duration
from coalray.pipeline.request import Failure
from coalray.ray_backend.logs import Log, cause_of
from coalray.ray_backend.placement import Placement
from coalray.ray_backend.training.worker import assigned_device
from coalray.synth.job import PART_IMAGES, SynthJob
from coalray.synth.object_sources import BatchedDrawer
from coalray.training.process import tune_torch

_TITLE = "synthetic images"
_MOST_TASKS = 32
_LEAST_PARTS_PER_TASK = 4
"""Starting a worker takes longer than making a few parts."""
_ACTOR_RESTARTS = 10

Actor = Any
"""The handle of a `_Generators` actor."""


def generate(job: SynthJob, placement: Placement, display: Display) -> None:
    """Make the missing parts, `placement.at_once` at a time, and draw on `placement.gpus`."""
    missing, images = job.missing_parts(), job.settings.images
    with display.board({_TITLE: _TITLE}) as board:
        board.show(_TITLE, "starting")
        started = time.monotonic()
        try:
            with _generators_on(placement.gpus if missing else 0, job) as actor:
                for done, _ in enumerate(_make_parts(job, missing, placement, actor), start=1):
                    parts = job.parts - len(missing) + done
                    left = duration((time.monotonic() - started) / done * (len(missing) - done))
                    count = f"{min(parts * PART_IMAGES, images)}/{images}"
                    board.show(_TITLE, "making", parts / job.parts, f"{count}  {left} left")
        except ray.exceptions.RayError as error:
            log = Log(job.folder).write_failure(error)
            raise StageError(str(Failure("Generation failed", cause_of(error), log))) from error
        job.finish()
        board.show(_TITLE, "done", 1, f"in {duration(time.monotonic() - started)}")


@contextmanager
def _generators_on(gpus: float, job: SynthJob) -> Iterator[Actor | None]:
    """Hold the job's generators on a GPU for this block, if there is a GPU and any generator."""
    if not (gpus and job.generators):
        yield None
        return
    # A draw follows from its seed, so it can be repeated when the actor's node is lost. The actor
    # reserves no core, because on a small node it would leave none for pasting.
    options = ray.remote(
        num_cpus=0, num_gpus=gpus, max_restarts=_ACTOR_RESTARTS, max_task_retries=_ACTOR_RESTARTS
    )
    actor: Actor = options(_Generators).remote(job)
    try:
        ray.get(actor.specs.remote())  # A GPU that does not work fails here, before any worker.
        yield actor
    finally:
        ray.kill(actor)


class _Generators:
    def __init__(self, job: SynthJob) -> None:
        self._job = job

    def specs(self) -> list[GeneratorSpec]:
        return list(self._by_spec)

    def draw(self, spec: GeneratorSpec, count: int, seed: int) -> NDArray[np.uint8]:
        return self._by_spec[spec].draw(count, seed).cpu().numpy()

    @cached_property
    def _by_spec(self) -> dict[GeneratorSpec, Generator]:
        tune_torch(1)
        return self._job.load_generators(assigned_device())


def _make_parts(
    job: SynthJob, parts: list[int], placement: Placement, actor: Actor | None
) -> Iterable[object]:
    """Yield once for each part, as it is finished."""
    if not parts:
        return []
    context = ray.data.DataContext.get_current()
    context.enable_progress_bars = False
    context.print_on_execution_start = False
    logging.getLogger("ray.data").setLevel(logging.CRITICAL)
    tasks = max(1, min(placement.at_once, len(parts) // _LEAST_PARTS_PER_TASK, _MOST_TASKS))
    made = ray.data.from_items(parts, override_num_blocks=len(parts)).map(
        partial(_make_part, job=job, actor=actor),
        compute=ray.data.TaskPoolStrategy(tasks),
        num_cpus=min(1, placement.cpus),
    )
    return made.iter_batches(batch_size=1, prefetch_batches=0)


def _make_part(row: dict[str, Any], job: SynthJob, actor: Actor | None) -> dict[str, Any]:
    _part_maker(job, actor).make(int(row["item"]))
    return row


class _PartMaker:
    def __init__(self, job: SynthJob, actor: Actor | None) -> None:
        self._job = job
        self._drawers: dict[GeneratorSpec, BatchedDrawer] = {}
        if actor is None:
            self._mixer = job.mixer(torch.device("cpu"))
            return
        for spec in ray.get(actor.specs.remote()):
            self._drawers[spec] = BatchedDrawer(partial(_draw_on, actor, spec))
        self._mixer = job.mixer_with(self._drawers)

    def make(self, part: int) -> None:
        # A part must not depend on which others its worker made before it.
        for drawer in self._drawers.values():
            drawer.clear()
        self._job.make(part, self._mixer)


@lru_cache(maxsize=1)
def _part_maker(job: SynthJob, actor: Actor | None) -> _PartMaker:
    """Load the photos once in each worker, which Ray reuses for one part after another."""
    tune_torch(1)
    return _PartMaker(job, actor)


def _draw_on(actor: Actor, spec: GeneratorSpec, count: int, seed: int) -> Tensor:
    # The images are copied, so that they do not hold on to the small object store.
    return torch.tensor(ray.get(actor.draw.remote(spec, count, seed)))
