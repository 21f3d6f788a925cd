"""From `--minutes` to step counts, by timing a few steps where they will run."""

import heapq
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import ray
import torch

from coalray.config.overrides import Overrides
from coalray.detector.job import DetectorJob
from coalray.errors import StageError, UserError
from coalray.gan.job import GeneratorJob
from coalray.pipeline.placement import Placement
from coalray.pipeline.worker import WORKER_ENVIRONMENT, tune_torch
from coalray.training.job import AnyJob, Pace
from coalray.training.replica import Replica

_AIM = 0.96
_TRIAL_STEPS = 24
_TRIAL_SECONDS = 4
_LEAST_STEPS = 20
_GENERATOR, _DETECTOR = "generator.steps", "detector.steps"
_TRAINER_SECONDS = 22
"""Starting a Ray Train controller and its workers, and writing their results."""
_SECONDS_PER_IMAGE = 0.02
"""To compose or to score one, on one core."""
_RAY_DATA_SECONDS = 15


@dataclass(frozen=True)
class Work:
    """What a command has left to do."""

    generators: Sequence[GeneratorJob]
    real: DetectorJob | None
    """Trains beside the generators."""
    side_by_side: Placement
    synthetic_images: int
    mixed: Placement | None
    """Where the detector on real and synthetic images trains, afterwards."""
    scored_photos: int


@dataclass(frozen=True)
class Paces:
    generator: Pace
    real: Pace
    mixed: Pace


def measure(work: Work) -> Paces:
    """A generator and the detector are timed together, as they will run."""
    placement, idle = work.side_by_side, ray.put(Pace(0, 0))
    trials = [_time(job, placement) if job else idle for job in (*work.generators[:1], work.real)]
    try:
        *generator, real = ray.get(trials)
        mixed = ray.get(_time(work.real, work.mixed) if work.real and work.mixed else idle)
    except ray.exceptions.RayError as error:
        raise StageError(f"A trial step failed: {str(error).strip().splitlines()[-1]}") from error
    return Paces(generator[0] if generator else Pace(0, 0), real, mixed)


def fit_steps(work: Work, paces: Paces, seconds: float, fixed: Overrides) -> dict[str, int]:
    """By setting, the most steps that end within `seconds`. Counts in `fixed` are the user's.

    The real-only detector gets the slots that the generators leave idle in their last round, and
    no less than about a sixth of their time. Both detectors take the same steps, to be comparable.
    """
    count, slots = len(work.generators), work.side_by_side.at_once
    rounds = math.ceil((count + max(1, round(count / 6))) / slots)
    detector_turns = min(rounds, rounds * slots - count)
    costs = {_GENERATOR: paces.generator.step, _DETECTOR: paces.real.step / detector_turns}
    free = {name: cost for name, cost in costs.items() if cost and name not in fixed}

    def steps(turn: float) -> dict[str, int]:
        return {name: max(_LEAST_STEPS, int(turn / cost)) for name, cost in free.items()}

    def total(turn: float) -> float:
        counts = {**fixed, **steps(turn)}
        return estimate(work, paces, int(counts.get(_GENERATOR, 0)), int(counts.get(_DETECTOR, 0)))

    if (missing := total(0) - seconds) > 0:
        raise UserError(
            "--minutes is too small for even the shortest training with these settings. "
            f"Add at least {math.ceil(missing / 60)}."
        )
    return steps(_largest(lambda turn: total(turn) <= _AIM * seconds, 0, seconds))


def estimate(work: Work, paces: Paces, generator_steps: int, detector_steps: int) -> float:
    def trainer(pace: Pace, steps: int) -> float:
        return _TRAINER_SECONDS + pace.setup + steps * pace.step

    queue = [trainer(paces.real, detector_steps)] if work.real else []
    queue += [trainer(paces.generator, generator_steps)] * len(work.generators)
    free_at = [0.0] * work.side_by_side.at_once
    for seconds in queue:
        heapq.heapreplace(free_at, free_at[0] + seconds)
    total = max(free_at) + work.scored_photos * _SECONDS_PER_IMAGE
    if work.synthetic_images:
        total += _RAY_DATA_SECONDS + work.synthetic_images * _SECONDS_PER_IMAGE / len(free_at)
    return total + (trainer(paces.mixed, detector_steps) if work.mixed else 0)


def _largest(fits: Callable[[float], bool], low: float, high: float) -> float:
    for _ in range(40):
        middle = (low + high) / 2
        low, high = (middle, high) if fits(middle) else (low, middle)
    return low


def _time(job: GeneratorJob | DetectorJob, placement: Placement) -> "ray.ObjectRef[Pace]":
    """One worker, on its share of the batch, through every phase of a training in miniature."""
    short = {"steps": _TRIAL_STEPS, "batch": job.batch // placement.workers}
    trial = replace(job, settings=job.settings.model_copy(update=short))  # type: ignore[arg-type]
    on_worker = _pace.options(
        num_cpus=placement.cpus,
        num_gpus=placement.gpus,
        runtime_env={"env_vars": WORKER_ENVIRONMENT},
    )
    return on_worker.remote(trial, placement.cpus)


@ray.remote(max_calls=1)
def _pace(job: AnyJob, cpus: float) -> Pace:
    tune_torch(cpus)
    return job.pace(Replica(torch.device("cuda" if ray.get_gpu_ids() else "cpu")), _TRIAL_SECONDS)
