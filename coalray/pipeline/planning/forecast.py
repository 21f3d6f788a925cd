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
from coalray.store.folder import Folder
from coalray.training.job import Pace

_AIM, _LIMIT = 0.97, 1.03
"""Shares of the budget: where the plan ends, and where the deadlines do."""
_LEAST_STEPS = 20
GENERATOR_STEPS, DETECTOR_STEPS, SWEEP_STEPS = "generator.steps", "detector.steps", "sweep.steps"
_IN_EARNEST = 1.2
"""Steps are this much slower than in the trial while other trainers start and end beside them."""
_STARTS_PER_TRAINER = 3
"""A trainer's controller, its helpers and its worker each start Python and import, in turn."""
_SECONDS_PER_IMAGE, _SECONDS_TO_COMPOSE = 0.025, 0.08
"""To score one and to make one, on one core."""
_REPORT_SECONDS = 3


@dataclass(frozen=True)
class Work:
    """What a command has left to do."""

    generators: Sequence[GeneratorJob]
    detector: DetectorJob | None
    trains_real: bool
    """Whether the detector on real photos is still to train, beside the generators."""
    slots: int
    synthetic_images: int
    later_slots: int
    """How many of the other detectors train at once, afterwards."""
    validation_photos: int
    test_photos: int
    shared_steps: float = 0
    later: Sequence[str] = ()
    """Their titles."""

    def turns(self, job: GeneratorJob) -> float:
        """Its steps, in units of `generator.steps`."""
        return self.shared_steps * len(job.spec.pool) or 1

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
    no less than about a third of their time. All detectors take the same steps, to be comparable.
    """
    count, slots = sum(map(work.turns, work.generators)), work.slots
    longest = max((work.turns(job) for job in work.generators if job.spec.pool), default=0)
    rounds = max(math.ceil((count + max(1, round(count / 3))) / slots), 1 + longest)
    detector_turns = min(rounds, rounds * slots - count)
    costs = {
        GENERATOR_STEPS: paces.generator.step,
        DETECTOR_STEPS: (paces.real.step or paces.mixed.step) / detector_turns,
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


def fit_sweep(pace: Pace, start: float, rounds: float, seconds: float) -> int:
    """The steps with which so many rounds of trials end in time, even if none is stopped early."""
    fixed = (_STARTS_PER_TRAINER + 4) * start + rounds * pace.fixed
    cost = rounds * pace.step * _IN_EARNEST
    if (missing := fixed + _LEAST_STEPS * cost - seconds) > 0:
        raise UserError(
            f"--minutes is too small for so many trials. Add at least {math.ceil(missing / 60)}."
        )
    return max(_LEAST_STEPS, int((_AIM * seconds - fixed) / cost))


def timeline(work: Work, paces: Paces, steps: Overrides) -> tuple[list[float], float]:
    """Seconds from now to each trainer's last step, in the order of `work`, and to the end."""

    def trainer(pace: Pace, setting: str, turns: float) -> float:
        stepping = turns * int(steps[setting]) * pace.step
        return _STARTS_PER_TRAINER * paces.start + pace.fixed + stepping

    crowded = _IN_EARNEST if work.generators else 1
    validation = work.validation_photos * _SECONDS_PER_IMAGE + paces.start
    free_at, last_steps = [0.0] * work.slots, []
    if work.real:
        last_steps.append(trainer(paces.real, DETECTOR_STEPS, crowded))
        heapq.heapreplace(free_at, last_steps[-1] + validation)
    ends: dict[Folder | None, float] = {}
    for job in work.generators:
        begins = max(free_at[0], ends.get(job.start, 0))
        own = trainer(paces.generator, GENERATOR_STEPS, crowded * work.turns(job))
        last_steps.append(begins + own)
        ends[job.folder] = last_steps[-1] + paces.start / 2
        heapq.heapreplace(free_at, ends[job.folder])
    end = max(free_at)
    if work.synthetic_images:
        end += 2 * paces.start + work.synthetic_images * _SECONDS_TO_COMPOSE / min(4, len(free_at))
    if work.later_slots:
        at_once = min(work.later_slots, len(work.later))
        own = trainer(paces.mixed, DETECTOR_STEPS, _IN_EARNEST if at_once > 1 else 1) + validation
        last_steps += [end + own * (1 + n // at_once) - validation for n in range(len(work.later))]
        end = last_steps[-1] + validation
    scored = work.validation_photos + work.test_photos * max(1, len(work.later))
    return last_steps, end + scored * _SECONDS_PER_IMAGE + _REPORT_SECONDS


def deadlines(
    work: Work, paces: Paces, planned: Overrides, fixed: Overrides, seconds: float
) -> dict[str, float]:
    """By title, when each trainer with a planned count must end, should the machine slow down."""
    last_steps, end = timeline(work, paces, {**fixed, **planned})
    trainers = [(work.real.title, DETECTOR_STEPS)] if work.real else []
    trainers += [(job.title, GENERATOR_STEPS) for job in work.generators]
    trainers += [(title, DETECTOR_STEPS) for title in work.later]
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
