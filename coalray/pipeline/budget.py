"""From `--minutes` to step counts, by timing a few steps where they will run."""

import heapq
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import ray
import torch

from coalray.config.overrides import Overrides
from coalray.detector.job import DetectorJob
from coalray.errors import StageError, UserError
from coalray.gan.job import GeneratorJob
from coalray.pipeline.placement import Placement
from coalray.pipeline.plan import ARM_TITLES
from coalray.pipeline.worker import WORKER_ENVIRONMENT, tune_torch
from coalray.training.job import AnyJob, Pace
from coalray.training.replica import Replica

_AIM, _LIMIT = 0.97, 1.03
"""Shares of the budget: where the plan ends, and where the deadlines do."""
_IDLE = Pace(0, 0)
_TRIAL_STEPS = 32
_TRIAL_SECONDS = 4
_LEAST_STEPS = 20
GENERATOR_STEPS, DETECTOR_STEPS = "generator.steps", "detector.steps"
_STARTS_PER_TRAINER = 3
"""A trainer's controller, its helpers and its worker each start Python and import, in turn."""
_SECONDS_PER_IMAGE = 0.025
"""To compose or to score one, on one core."""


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
    validation_photos: int
    test_photos: int


@dataclass(frozen=True)
class Paces:
    generator: Pace
    real: Pace
    mixed: Pace
    start: float
    """Seconds for a new worker process to start and import what it needs."""


def measure(work: Work) -> Paces:
    """A generator and the detector are timed together, as they will run."""
    together = [job for job in (*work.generators[:1], work.real) if job]
    try:
        asked = time.time()
        timed = ray.get([_time(job, work.side_by_side) for job in together])
        mixed = ray.get(_time(work.real, work.mixed))[0] if work.real and work.mixed else _IDLE
    except ray.exceptions.RayError as error:
        raise StageError(f"A trial step failed: {str(error).strip().splitlines()[-1]}") from error
    return Paces(
        generator=timed[0][0] if work.generators else _IDLE,
        real=timed[-1][0] if work.real else _IDLE,
        mixed=mixed,
        # Bounded, since it may include a wait for the autoscaler, or two nodes' clocks.
        start=min(max(min(began for _, began in timed) - asked, 2), 15),
    )


def fit_steps(work: Work, paces: Paces, seconds: float, fixed: Overrides) -> dict[str, int]:
    """By setting, the most steps that end within `seconds`. Counts in `fixed` are the user's.

    The real-only detector gets the slots that the generators leave idle in their last round, and
    no less than about a sixth of their time. Both detectors take the same steps, to be comparable.
    """
    count, slots = len(work.generators), work.side_by_side.at_once
    rounds = math.ceil((count + max(1, round(count / 6))) / slots)
    detector_turns = min(rounds, rounds * slots - count)
    costs = {
        GENERATOR_STEPS: paces.generator.step,
        DETECTOR_STEPS: paces.real.step / detector_turns,
    }
    free = {name: cost for name, cost in costs.items() if cost and name not in fixed}

    def steps(turn: float) -> dict[str, int]:
        return {name: max(_LEAST_STEPS, int(turn / cost)) for name, cost in free.items()}

    def total(turn: float) -> float:
        return timeline(work, paces, {**fixed, **steps(turn)})[1]

    if (missing := total(0) - seconds) > 0:
        raise UserError(
            "--minutes is too small for even the shortest training with these settings. "
            f"Add at least {math.ceil(missing / 60)}."
        )
    return steps(_largest(lambda turn: total(turn) <= _AIM * seconds, 0, seconds))


def timeline(work: Work, paces: Paces, steps: Overrides) -> tuple[list[float], float]:
    """Seconds from now to each trainer's last step, in the order they start, and to the end."""

    def trainer(pace: Pace, setting: str) -> float:
        return _STARTS_PER_TRAINER * paces.start + pace.setup + int(steps[setting]) * pace.step

    validation = work.validation_photos * _SECONDS_PER_IMAGE + paces.start
    free_at, last_steps = [0.0] * work.side_by_side.at_once, []
    queue = [(trainer(paces.real, DETECTOR_STEPS), validation)] if work.real else []
    queue += [(trainer(paces.generator, GENERATOR_STEPS), paces.start / 2) for _ in work.generators]
    for training, ending in queue:
        last_steps.append(free_at[0] + training)
        heapq.heapreplace(free_at, last_steps[-1] + ending)
    end = max(free_at)
    if work.synthetic_images:
        end += 2 * paces.start + work.synthetic_images * _SECONDS_PER_IMAGE / min(4, len(free_at))
    if work.mixed:
        last_steps.append(end + trainer(paces.mixed, DETECTOR_STEPS))
        end = last_steps[-1] + validation
    return last_steps, end + (work.validation_photos + work.test_photos) * _SECONDS_PER_IMAGE


def deadlines(work: Work, paces: Paces, steps: Overrides, seconds: float) -> dict[str, float]:
    """By title, when each trainer must end, should the machine be slower than it was timed."""
    last_steps, end = timeline(work, paces, steps)
    titles = [job.title for job in (work.real, *work.generators) if job] + [ARM_TITLES["gan"]]
    stretch = (_LIMIT * seconds - (end - max(last_steps))) / max(last_steps)
    pairs = zip(titles, last_steps, strict=False)
    return {title: time.time() + stretch * expected for title, expected in pairs}


def _largest(fits: Callable[[float], bool], low: float, high: float) -> float:
    for _ in range(40):
        middle = (low + high) / 2
        low, high = (middle, high) if fits(middle) else (low, middle)
    return low


def _time(
    job: GeneratorJob | DetectorJob, placement: Placement
) -> "ray.ObjectRef[tuple[Pace, float]]":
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
def _pace(job: AnyJob, cpus: float) -> tuple[Pace, float]:
    """The pace, and the Unix time at which the worker was ready."""
    began = time.time()
    tune_torch(cpus)
    device = torch.device("cuda" if ray.get_gpu_ids() else "cpu")
    return job.pace(Replica(device), _TRIAL_SECONDS), began
