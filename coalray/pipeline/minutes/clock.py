"""`--minutes`: dividing a command's time between its stages.

Time is counted in turns, where a turn is one class's generator. The first stage gets its part of
what is left when it starts, and the last stage gets all the rest.
"""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

from coalray.detector.job import DetectorJob
from coalray.detector.setup import DetectorSetup
from coalray.errors import UserError
from coalray.gan.job import GeneratorJob
from coalray.inference.card import ModelCard
from coalray.pipeline.backend import Backend
from coalray.pipeline.minutes.timetable import Timetable
from coalray.pipeline.plan import Plan
from coalray.store import layout
from coalray.store.fingerprints import fingerprint, settings_identity
from coalray.store.manifest import Document
from coalray.synth.job import PART_IMAGES
from coalray.training.history import History
from coalray.training.job import AnyJob

FINALISTS = 3
"""How many of a sweep's trials run again with a second seed."""

_AIM = 0.985
"""The fraction of the budget at which a command aims to end."""
_SCALING_EXPONENT = 0.4
"""Twice the cores or GPUs take about 2 ** 0.4 times as many steps of networks this small."""
_LEAST_MAIN_PART, _MOST_MAIN_PART = 0.75, 3
"""If a detector trains in two parts, these bound the main one's length over the other's."""
_SECONDS_TO_LEARN_A_CLASS = 45
"""Within those limits, that part leaves each class's generator at least this long."""
_BASELINE_FRACTION = 1 / 3
"""A baseline that is not continued trains for this fraction of all the generators' turns."""
_LEAST_TURN_FRACTION = 0.2
"""However late a job starts, it gets this fraction of the time that was planned for it."""
_LEAST_SECONDS, _LEAST_SECONDS_PER_ROUND = 15, 5

# What follows a last step cannot be cut short, so time is kept back for it. These are rough, and
# only those for the very end of a command can make it late.
_START_SECONDS = 10
_FINISH_SECONDS = 3
_END_SECONDS = 5
_SECONDS_TO_SCORE_A_PHOTO = 0.023
_SECONDS_TO_SCORE_A_MEGAPIXEL = 0.14
_SECONDS_TO_SCORE_OUTLINES = 0.06
_SECONDS_TO_MAKE_AN_IMAGE = 0.03


class Work(Document):
    """The work that a budget was last spent on, by which a resumed command knows its part."""

    FILE: ClassVar[str] = layout.CLOCK

    inputs: str
    turns: float
    """How long the work was when it began."""


@dataclass
class Clock:
    plan: Plan
    backend: Backend
    _end: float | None = None
    _least_turn: float = 0

    def refuse_if_too_short(self, rounds: int) -> None:
        """Refuse a budget in which so many rounds of trainings could not even start and stop."""
        minutes, least = self.plan.minutes, _LEAST_SECONDS + _LEAST_SECONDS_PER_ROUND * rounds
        if minutes is not None and 60 * minutes < least:
            raise UserError(
                f"--minutes {minutes:g} is too short even to start the trainings. "
                f"Give at least {math.ceil(least / 60)}."
            )

    def timetable(self, jobs: Sequence[AnyJob], first_stage: bool) -> Timetable | None:
        """Share out a stage's time among its unfinished jobs, unless none runs by the clock."""
        plan = self.plan
        if plan.minutes is None:
            return None
        capacity = self.backend.capacity(jobs, plan.settings.cluster)
        timetable = Timetable(
            end=0,
            slots=capacity.slots,
            turns={job.id: self._turns(job) * _fraction_left(job) for job in jobs},
            overhead={job.id: self._overhead(job) for job in jobs},
            exact=frozenset([plan.baseline.id] if plan.baseline and self._later_count else []),
        )
        own_turns = timetable.length_in_turns(jobs)
        later_turns, kept_back = 0.0, self._seconds_to_end()
        if first_stage:
            later_turns, later_seconds = self._later_stages(capacity.size)
            if any(not job.finished and job not in jobs for job in plan.late_generators):
                later_turns += self._baseline_turns
            kept_back += later_seconds
        if self._end is None:
            self._set_end(plan.minutes * 60, own_turns + later_turns, kept_back)
        assert self._end is not None

        now = time.monotonic()
        fraction = own_turns / (own_turns + later_turns) if own_turns else 0
        timetable.end = now + (self._end - kept_back - now) * fraction
        timetable.least_turn = self._least_turn
        return timetable

    def _set_end(self, seconds: float, turns: float, kept_back: float) -> None:
        """Give new work the whole budget, and resumed work the part that it has not had yet."""
        plan = self.plan
        sections = plan.settings.synth, plan.settings.detector, plan.settings.sweep
        inputs = fingerprint(
            [plan.goal, plan.minutes, plan.sweep_class, plan.seeds.stop, plan.training_data],
            [plan.within(job.folder) for job in (*plan.first_jobs, *plan.generators)],
            [settings_identity(section) for section in sections],
        )
        work = Work.find(plan.out)
        if work and work.inputs == inputs and work.turns > turns:
            overhead = _START_SECONDS + kept_back
            seconds = min(seconds, overhead + max(0, seconds - overhead) * turns / work.turns)
        else:
            Work(inputs=inputs, turns=turns).save(plan.out)
        self._end = plan.started + _AIM * seconds
        self._least_turn = _LEAST_TURN_FRACTION * seconds / max(turns, 1)

    def _turns(self, job: AnyJob) -> float:
        if self.plan.goal == "sweep":
            return 1
        if isinstance(job, GeneratorJob):
            pool = job.spec.pool
            return self.plan.settings.generator.shared_steps * len(pool) if pool else 1
        if job.id == self.plan.first_detector.id:
            return self._main_part_turns if self.plan.unlabelled else self._baseline_turns
        return self._later_turns_each(self._first_stage_size)

    @cached_property
    def _baseline_turns(self) -> float:
        """The baseline has a third as long as all generators, and then any slot that they leave.

        The other part of a detector that has a main part takes as long as the generators.
        """
        generators = self.plan.needed_generators
        if not generators:
            return 1
        side_by_side = self.plan.late_generators or self.plan.first_jobs
        slots = self.backend.capacity(side_by_side, self.plan.settings.cluster).slots
        total = sum(map(self._turns, generators))
        longest_pool = max((self._turns(job) for job in generators if job.spec.pool), default=0)
        if self.plan.late_generators:
            return max(math.ceil(total / slots), 1 + longest_pool)
        if self.plan.builds_one_detector and slots > 1:
            return max(math.ceil(total / (slots - 1)), 1 + longest_pool)
        own = max(1, round(total * _BASELINE_FRACTION))
        rounds = max(math.ceil((total + own) / slots), 1 + longest_pool)
        return min(rounds, rounds * slots - total)

    @property
    def _main_part_turns(self) -> float:
        """The turns of the part of a continued detector's training that gets most of the time.

        That is the second part, which has the generated images. With unlabelled frames it is the
        first, because a detector learns the loose boxes of a teacher that has trained too briefly.
        """
        most = _MOST_MAIN_PART * self._baseline_turns
        if not self.plan.needed_generators:
            return most
        spare = 60 * (self.plan.minutes or 0) / _SECONDS_TO_LEARN_A_CLASS - self._baseline_turns
        return min(max(spare, _LEAST_MAIN_PART * self._baseline_turns), most)

    @property
    def _first_stage_size(self) -> float:
        jobs = self.plan.first_jobs or [self.plan.detector()]
        return self.backend.capacity(jobs, self.plan.settings.cluster).size

    @property
    def _later_count(self) -> int:
        """How many detectors train after the synthetic images are made."""
        plan = self.plan
        if not plan.publishes_model:
            return 0
        if plan.builds_one_detector:
            return 1 if plan.continues_first_detector else 0
        return len(plan.arms) * len(plan.seeds) - (1 if plan.baseline else 0)

    def _later_turns_each(self, first_size: float) -> float:
        """Return the turns in which a later detector takes about as many steps as the baseline.

        One that continues the baseline is no rival to it, and need not match its steps.
        """
        if self.plan.builds_one_detector:
            return self._baseline_turns if self.plan.unlabelled else self._main_part_turns
        later = [self.plan.detector()] * self._later_count
        size = self.backend.capacity(later, self.plan.settings.cluster).size
        return self._baseline_turns * (first_size / size) ** _SCALING_EXPONENT

    def _later_stages(self, first_size: float) -> tuple[float, float]:
        """Return the turns and the further seconds that come after the first stage."""
        plan, cluster = self.plan, self.plan.settings.cluster
        if plan.goal == "sweep":
            trials = plan.settings.sweep.trials
            capacity = self.backend.task_capacity(trials, cluster)
            rounds = sum(math.ceil(count / capacity.slots) for count in (trials, FINALISTS))
            # Tune starts once for the trials and once for the finalists.
            overhead = 2 * _START_SECONDS + 2 * _FINISH_SECONDS * rounds
            return rounds * (first_size / capacity.size) ** _SCALING_EXPONENT, overhead

        turns, seconds = 0.0, 0.0
        for arm in plan.arms:
            if arm.synth and arm != plan.first_arm and (self._later_count or not plan.baseline):
                images = plan.settings.synth.model_copy(update=arm.synth).images
                slots = self.backend.task_capacity(math.ceil(images / PART_IMAGES), cluster).slots
                seconds += _START_SECONDS + images * _SECONDS_TO_MAKE_AN_IMAGE / slots
        if plan.pseudo_labels and not plan.pseudo_labels.finished:
            frames = len(plan.pseudo_labels.frames.photos)
            seconds += _START_SECONDS + self._seconds_to_score(frames)
        if self._later_count:
            later = [plan.detector()] * self._later_count
            rounds = math.ceil(len(later) / self.backend.capacity(later, cluster).slots)
            seconds += _START_SECONDS + rounds * self._overhead(later[0])
            turns = rounds * self._later_turns_each(first_size)
        return turns, seconds

    def _overhead(self, job: AnyJob) -> float:
        if not isinstance(job, DetectorJob):
            return _FINISH_SECONDS
        models = 2 if job.average_with else 1
        return models * (_FINISH_SECONDS + self._seconds_to_score(len(self.plan.data.split("val"))))

    def _seconds_to_end(self) -> float:
        """Return the time for scoring the models on the held-out photos, and for the report."""
        plan = self.plan
        if not plan.publishes_model:
            return _END_SECONDS
        models = 1 + self._later_count if plan.goal == "compare" else 1
        photos = models * len(plan.data.split(plan.held_out))
        if (plan.out / layout.MODEL).has(ModelCard.FILE):
            # The live model is scored on validation, and comparing the two takes as long again.
            photos += 2 * len(plan.data.split("val"))
        return _END_SECONDS + self._seconds_to_score(photos)

    def _seconds_to_score(self, photos: int) -> float:
        return seconds_to_score(self.plan.detector_setup, photos) if photos else 0


def seconds_to_score(setup: DetectorSetup, photos: int) -> float:
    each = _SECONDS_TO_SCORE_A_PHOTO + setup.pixels / 1e6 * _SECONDS_TO_SCORE_A_MEGAPIXEL
    if setup.masks:
        each += _SECONDS_TO_SCORE_OUTLINES
    return photos * each


def _fraction_left(job: AnyJob) -> float:
    """Say how much of a job is left. One with no checkpoint starts from the beginning."""
    history = History.find(job.folder)
    if history and (job.folder / layout.CHECKPOINTS).files():
        return 1 - history.fraction
    return 1
