"""Which step counts a command keeps from the run's past, and how it makes those it lacks."""

import math
import time
from collections.abc import Sequence

from coalray.data.sample import class_key
from coalray.pipeline.backend import Backend
from coalray.pipeline.display import Display
from coalray.pipeline.plan import Plan
from coalray.pipeline.planning import forecast
from coalray.pipeline.planning.forecast import DETECTOR_STEPS, GENERATOR_STEPS, SWEEP_STEPS
from coalray.pipeline.request import Request
from coalray.pipeline.sweep import FINALISTS, Sweep
from coalray.store.fingerprints import fingerprint
from coalray.store.run_file import Budget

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

    def make(self, plan: Plan, backend: Backend, display: Display) -> None:
        """Fit what is left into the budget. Finished work is built upon, not redone."""
        request, minutes, old = self._request, self._request.minutes or 0, self._current
        afresh = old is not None and old.goal == request.goal and old.minutes != minutes
        cluster, everyone, comparing = (
            plan.settings.cluster,
            plan.needed_generators,
            request.goal == "compare",
        )
        generators = [job for job in everyone if not job.finished or (afresh and not comparing)]
        detector = plan.detector() if plan.needs_detector else None
        short = comparing or (old is not None and old.goal == "compare")
        untrained = detector and (afresh or short or not detector.finished)
        real = [detector] if detector and untrained and plan.baseline else []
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
                for arm in plan.arms
                if arm.synth
            }
            later = [
                job
                for arm in plan.arms * plan.delivers
                for seed in plan.seeds
                if (job := plan.detector(arm, sets.get(arm), seed)) != plan.baseline
            ]
            work = forecast.Work(
                generators=generators,
                detector=detector,
                trains_real=bool(real),
                slots=backend.slots([*generators, *real] or later, cluster),
                synthetic_images=sum(job.settings.images for job in sets.values() if job),
                later_slots=backend.slots(later, cluster) if later else 0,
                validation_photos=len(plan.data.split("val")) if detector else 0,
                test_photos=len(plan.data.split("test")) if detector else 0,
                shared_steps=plan.settings.generator.shared_steps,
                later=[job.title for job in later],
            )
            paces, left = self._measure(work, plan, backend, display)
            planned = forecast.fit_steps(work, paces, left, fixed)
            if not comparing:  # whose arms must all take the same steps
                self.deadlines = forecast.deadlines(work, paces, planned, fixed, left)
        self._keep(planned)

    def make_for_sweep(self, sweep: Sweep, backend: Backend, display: Display) -> None:
        if SWEEP_STEPS in self._request.overrides:
            display.say(f"--minutes leaves {SWEEP_STEPS} as you set it.")
            return self._keep({})
        settings = sweep.plan.settings
        trials = [sweep.job(sweep.controls[-1])] * settings.sweep.trials
        slots = backend.slots(trials, settings.cluster.model_copy(update={"workers": 1}))
        work = forecast.Work(trials, None, False, slots, 0, 0, 0, 0)
        paces, left = self._measure(work, sweep.plan, backend, display)
        rounds = 1 + sum(math.ceil(n / slots) for n in (len(trials), FINALISTS))
        return self._keep(
            {SWEEP_STEPS: forecast.fit_sweep(paces.generator, paces.start, rounds, left)}
        )

    def _measure(
        self, work: forecast.Work, plan: Plan, backend: Backend, display: Display
    ) -> tuple[forecast.Paces, float]:
        """The paces, and the seconds that are then left."""
        minutes = self._request.minutes or 0
        display.say(f"Timing a few steps, to fit the training into {minutes:g} minutes.")
        return backend.measure(work, plan.settings.cluster), 60 * minutes - (
            time.monotonic() - self._request.started
        )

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
