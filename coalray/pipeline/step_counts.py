"""Which step counts a command keeps from the run's past, and how it makes those it lacks."""

import time
from collections.abc import Callable, Sequence

from coalray.data.manifest import fingerprint
from coalray.pipeline import budget
from coalray.pipeline.budget import DETECTOR_STEPS, GENERATOR_STEPS
from coalray.pipeline.display import Display
from coalray.pipeline.placement import Placement
from coalray.pipeline.plan import Plan
from coalray.pipeline.request import Request
from coalray.pipeline.run_file import Budget
from coalray.pipeline.trial import measure
from coalray.training.job import AnyJob


class StepCounts:
    def __init__(self, request: Request, preset: str, dataset: str, past: Sequence[Budget]) -> None:
        self._request, self._preset = request, preset
        overrides = {k: v for k, v in request.overrides.items() if not k.startswith("cluster.")}
        self._basis = fingerprint(dataset, overrides)
        self.budgets = list(past)
        self.deadlines: dict[str, float] = {}
        ours = [old for old in past if old.preset == preset]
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
        self, plan: Plan, place: Callable[[Sequence[AnyJob]], Placement], display: Display
    ) -> None:
        """Fit what is left of `plan` into the budget. Finished work is built upon, not redone."""
        request, minutes, old = self._request, self._request.minutes or 0, self._current
        afresh = old is not None and old.goal == request.goal and old.minutes != minutes
        everyone = plan.generators if request.wants_generators else []
        generators = [job for job in everyone if afresh or not job.finished]
        detector = plan.detector() if request.wants_detector and plan.data.boxed else None
        real = [detector] if detector and (afresh or not detector.finished) else []
        fixed = {
            k: v for k, v in request.overrides.items() if k in (GENERATOR_STEPS, DETECTOR_STEPS)
        }
        if fixed:
            display.say(f"--minutes leaves {' and '.join(fixed)} as you set it.")
        if len(generators) < len(everyone):
            fixed[GENERATOR_STEPS] = plan.settings.generator.steps
        if detector and not real:
            fixed[DETECTOR_STEPS] = plan.settings.detector.steps

        planned = {}
        if (generators and GENERATOR_STEPS not in fixed) or (real and DETECTOR_STEPS not in fixed):
            synthetic = request.wants_synthetic and plan.synthetic(everyone)
            work = budget.Work(
                generators=generators,
                detector=detector,
                trains_real=bool(real),
                side_by_side=place([*generators, *real]),
                synthetic_images=plan.settings.synth.images if synthetic else 0,
                mixed=place([detector]) if detector and synthetic else None,
                validation_photos=len(plan.data.split("val")) if detector else 0,
                test_photos=len(plan.data.split("test")) if detector else 0,
            )
            display.say(f"Timing a few steps, to fit the training into {minutes:g} minutes.")
            paces = measure(work)
            left = 60 * minutes - (time.monotonic() - request.started)
            planned = budget.fit_steps(work, paces, left, fixed)
            self.deadlines = budget.deadlines(work, paces, planned, fixed, left)
        steps = self.steps | planned
        self._adopt(
            Budget(
                goal=request.goal,
                minutes=minutes,
                preset=self._preset,
                basis=self._basis,
                steps=steps,
            )
        )

    def _adopt(self, chosen: Budget) -> None:
        self.budgets = [other for other in self.budgets if other != chosen] + [chosen]
        self._current = chosen
