"""From `--minutes` and measured paces to step counts and deadlines."""

import heapq
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from coalray.config.overrides import Overrides
from coalray.detector.job import DetectorJob
from coalray.errors import UserError
from coalray.gan.job import GeneratorJob
from coalray.pipeline.placement import Placement
from coalray.pipeline.plan import ARM_TITLES
from coalray.training.job import Pace

_AIM, _LIMIT = 0.97, 1.03
"""Shares of the budget: where the plan ends, and where the deadlines do."""
_LEAST_STEPS = 20
GENERATOR_STEPS, DETECTOR_STEPS = "generator.steps", "detector.steps"
_IN_EARNEST = 1.2
"""Steps are this much slower than in the trial, beside Ray Train's processes and checkpoints."""
_STARTS_PER_TRAINER = 3
"""A trainer's controller, its helpers and its worker each start Python and import, in turn."""
_SECONDS_PER_IMAGE = 0.025
"""To compose or to score one, on one core."""


@dataclass(frozen=True)
class Work:
    """What a command has left to do."""

    generators: Sequence[GeneratorJob]
    detector: DetectorJob | None
    trains_real: bool
    """Whether the detector on real photos is still to train, beside the generators."""
    side_by_side: Placement
    synthetic_images: int
    mixed: Placement | None
    """Where the detector on real and synthetic images trains, afterwards."""
    validation_photos: int
    test_photos: int

    @property
    def real(self) -> DetectorJob | None:
        return self.detector if self.trains_real else None


@dataclass(frozen=True)
class Paces:
    generator: Pace
    real: Pace
    mixed: Pace
    start: float
    """Seconds for a new worker process to start and import what it needs."""


def fit_steps(work: Work, paces: Paces, seconds: float, fixed: Overrides) -> dict[str, int]:
    """By setting, the most steps that end within `seconds`. Counts in `fixed` stay as they are.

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
        held = " and ".join(f"{name}={fixed[name]}" for name in costs if name in fixed)
        raise UserError(
            f"--minutes is too small for {held or 'even the shortest training here'}. "
            f"Add at least {math.ceil(missing / 60)}."
        )
    return steps(_largest(lambda turn: total(turn) <= _AIM * seconds, 0, seconds))


def timeline(work: Work, paces: Paces, steps: Overrides) -> tuple[list[float], float]:
    """Seconds from now to each trainer's last step, in the order they start, and to the end."""

    def trainer(pace: Pace, setting: str) -> float:
        return (
            _STARTS_PER_TRAINER * paces.start
            + pace.setup
            + int(steps[setting]) * pace.step * _IN_EARNEST
        )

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


def deadlines(
    work: Work, paces: Paces, planned: Overrides, fixed: Overrides, seconds: float
) -> dict[str, float]:
    """By title, when each trainer with a planned count must end, should the machine slow down."""
    last_steps, end = timeline(work, paces, {**fixed, **planned})
    trainers = [(work.real.title, DETECTOR_STEPS)] if work.real else []
    trainers += [(job.title, GENERATOR_STEPS) for job in work.generators]
    trainers += [(ARM_TITLES["gan"], DETECTOR_STEPS)] if work.mixed else []
    stretch = (_LIMIT * seconds - (end - max(last_steps))) / max(last_steps)
    return {
        title: time.time() + stretch * expected
        for (title, setting), expected in zip(trainers, last_steps, strict=True)
        if setting in planned
    }


def _largest(fits: Callable[[float], bool], low: float, high: float) -> float:
    for _ in range(40):
        middle = (low + high) / 2
        low, high = (middle, high) if fits(middle) else (low, middle)
    return low
