"""Which step counts a command keeps from the run's past, and how it makes those it lacks."""

import math
import time
from collections.abc import Callable, Sequence

from coalray.data.sample import class_key
from coalray.gan.trials import CONTROLS
from coalray.pipeline import budget
from coalray.pipeline.agenda import Agenda
from coalray.pipeline.budget import DETECTOR_STEPS, GENERATOR_STEPS, SWEEP_STEPS
from coalray.pipeline.display import Display
from coalray.pipeline.request import Request
from coalray.pipeline.run_file import Budget
from coalray.pipeline.sweep import FINALISTS, Sweep
from coalray.ray_backend.placement import Placement
from coalray.ray_backend.timing import measure
from coalray.store.fingerprints import fingerprint
from coalray.training.job import AnyJob

_UNTIMED = "cluster.", "sweep.trials"


class StepCounts:
    def __init__(self, request: Request, preset: str, dataset: str, past: Sequence[Budget]) -> None:
        self._request, self._preset = request, preset
        overrides = {k: v for k, v in request.overrides.items() if not k.startswith(_UNTIMED)}
        self._basis = fingerprint(dataset, overrides, class_key(request.label or ""))
        self.budgets = list(past)
        self.deadlines: dict[str, float] = {}
        sweeping = request.goal == "sweep"  # its counts are apart from those of the other goals
        ours = [old for old in past if old.preset == preset and (old.goal == "sweep") == sweeping]
        comparing = request.goal == "compare"  # its detectors are shorter than a run's
        ours = [old for old in ours if (old.goal == "compare") == comparing] or ours
        asked = request.goal, request.minutes, self._basis
        same = [old for old in ours if (old.goal, old.minutes, old.basis) == asked]
        self._current = (same or ours)[-1] if ours else None
        self.missing = request.minutes is not None and not same
        if self._current:
            self._adopt(self._current)

    @property
    def steps(self) -> dict[str, int]:
        return self._current.steps if self._current else {}

    def make(
        self, agenda: Agenda, place: Callable[[Sequence[AnyJob]], Placement], display: Display
    ) -> None:
        """Fit what is left into the budget. Finished work is built upon, not redone."""
        request, minutes, old = self._request, self._request.minutes or 0, self._current
        afresh = old is not None and old.goal == request.goal and old.minutes != minutes
        plan, everyone, comparing = agenda.plan, agenda.generators, request.goal == "compare"
        generators = [job for job in everyone if not job.finished or (afresh and not comparing)]
        detector = plan.detector() if agenda.needs_detector else None
        short = comparing or (old is not None and old.goal == "compare")
        untrained = detector and (afresh or short or not detector.finished)
        real = [detector] if detector and untrained and agenda.first_detector else []
        fixed = {
            k: v for k, v in request.overrides.items() if k in (GENERATOR_STEPS, DETECTOR_STEPS)
        }
        if fixed:
            display.say(f"--minutes leaves {' and '.join(fixed)} as you set it.")
        if len(generators) < len(everyone):
            fixed[GENERATOR_STEPS] = plan.settings.generator.steps
        if detector and not untrained:
            fixed[DETECTOR_STEPS] = plan.settings.detector.steps

        planned = {}
        if (generators and GENERATOR_STEPS not in fixed) or (
            untrained and DETECTOR_STEPS not in fixed
        ):
            sets = {
                arm: plan.synthetic(arm, plan.generators, detector)
                for arm in agenda.arms
                if arm.synth
            }
            later = [
                job
                for arm in agenda.arms * agenda.delivers
                for seed in agenda.seeds
                if (job := plan.detector(arm, sets.get(arm), seed)) != agenda.first_detector
            ]
            work = budget.Work(
                generators=generators,
                detector=detector,
                trains_real=bool(real),
                side_by_side=place([*generators, *real] or later),
                synthetic_images=sum(job.settings.images for job in sets.values() if job),
                mixed=place(later) if later else None,
                validation_photos=len(plan.data.split("val")) if detector else 0,
                test_photos=len(plan.data.split("test")) if detector else 0,
                shared_steps=plan.settings.generator.shared_steps,
                later=[job.title for job in later],
            )
            paces, left = self._measure(work, display)
            planned = budget.fit_steps(work, paces, left, fixed)
            if not comparing:  # whose arms must all take the same steps
                self.deadlines = budget.deadlines(work, paces, planned, fixed, left)
        self._keep(planned)

    def make_for_sweep(self, sweep: Sweep, placement: Placement, display: Display) -> None:
        if SWEEP_STEPS in self._request.overrides:
            display.say(f"--minutes leaves {SWEEP_STEPS} as you set it.")
            return self._keep({})
        trials = [job for _, job in sweep.trials]
        work = budget.Work(trials[:CONTROLS], None, False, placement, 0, None, 0, 0)
        paces, left = self._measure(work, display)
        rounds = 1 + sum(math.ceil(n / placement.at_once) for n in (len(trials), FINALISTS))
        return self._keep(
            {SWEEP_STEPS: budget.fit_sweep(paces.generator, paces.start, rounds, left)}
        )

    def _measure(self, work: budget.Work, display: Display) -> tuple[budget.Paces, float]:
        """The paces, and the seconds that are then left."""
        minutes = self._request.minutes or 0
        display.say(f"Timing a few steps, to fit the training into {minutes:g} minutes.")
        return measure(work), 60 * minutes - (time.monotonic() - self._request.started)

    def _keep(self, planned: dict[str, int]) -> None:
        self._adopt(
            Budget(
                goal=self._request.goal,
                minutes=self._request.minutes or 0,
                preset=self._preset,
                basis=self._basis,
                steps=self.steps | planned,
            )
        )

    def _adopt(self, chosen: Budget) -> None:
        self.budgets = [other for other in self.budgets if other != chosen] + [chosen]
        self._current = chosen
