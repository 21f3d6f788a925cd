"""Timing a few steps where they will run."""

import time
from dataclasses import replace

import ray

from coalray.detector.job import DetectorJob
from coalray.errors import StageError
from coalray.gan.job import GeneratorJob
from coalray.pipeline.planning.forecast import Paces, Work
from coalray.ray_backend.placement import Placement
from coalray.ray_backend.worker import assigned_device
from coalray.training.distributed import DistributedContext
from coalray.training.job import AnyJob, Pace
from coalray.training.process import WORKER_ENVIRONMENT, tune_torch

_IDLE = Pace(0, 0)
_TRIAL_STEPS = 32
_TRIAL_SECONDS = 4


def measure(work: Work, first: Placement, second: Placement | None) -> Paces:
    """A generator and the detector are timed together, as they will run."""
    together = [job for job in (*work.generators[-1:], work.real) if job]
    try:
        asked = time.time()
        timed = ray.get([_time(job, first) for job in together])
        later = [ray.get(_time(work.detector, second))] if work.detector and second else []
    except ray.exceptions.RayError as error:
        raise StageError(f"A trial step failed: {getattr(error, 'cause', error)}") from error
    return Paces(
        generator=timed[0][0] if work.generators else _IDLE,
        real=timed[-1][0] if work.real else _IDLE,
        mixed=later[0][0] if later else _IDLE,
        # Bounded, since it may include a wait for the autoscaler, or two nodes' clocks.
        start=min(max(min(began for _, began in timed + later) - asked, 2), 15),
    )


def _time(
    job: GeneratorJob | DetectorJob, placement: Placement
) -> "ray.ObjectRef[tuple[Pace, float]]":
    """One worker, on its share of the batch, through every phase of a training in miniature."""
    short = {"steps": _TRIAL_STEPS, "batch": job.batch // placement.workers}
    trial = replace(job, settings=job.settings.model_copy(update=short))  # type: ignore[arg-type]
    trial = replace(trial, start=None) if isinstance(trial, GeneratorJob) else trial
    on_worker = _pace.options(
        num_cpus=placement.cpus,
        num_gpus=placement.gpus,
        runtime_env={"env_vars": WORKER_ENVIRONMENT},
    )
    return on_worker.remote(trial, placement.cpus)


@ray.remote(max_calls=1)
def _pace(job: AnyJob, cpus: float) -> tuple[Pace, float]:
    """The pace, and the Unix time at which the worker was ready."""
    began = time.time()
    tune_torch(cpus)
    return job.pace(DistributedContext(assigned_device()), _TRIAL_SECONDS), began
