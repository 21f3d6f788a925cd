"""Choosing which trainings run by the clock, from `--minutes` and the run's earlier budgets."""

from collections.abc import Sequence
from dataclasses import replace

from coalray.config.overrides import flatten, resolve
from coalray.config.settings import DETECTOR_STEPS, GENERATOR_STEPS, SWEEP_STEPS
from coalray.pipeline.plan import Plan
from coalray.pipeline.planning.remembering import MINUTES, is_reset
from coalray.pipeline.request import Request
from coalray.pipeline.sweep import Sweep
from coalray.store.run_file import Budget, Length
from coalray.store.snapshots import snapshot
from coalray.training.job import AnyJob


def with_budget(plan: Plan, request: Request, past: Sequence[Budget]) -> Plan:
    """Return the plan with the length of each training, under this command's budget or the run's.

    A step count that the user names always holds. One from an earlier command holds until
    `--minutes` is given without it.
    """
    budget = _in_force(plan, past)
    overrides = dict(plan.remembered.overrides)
    if request.minutes is not None:
        budget = _budget_for(plan, request, past, budget)
        overrides = {name: value for name, value in overrides.items() if name not in budget.steps}
        overrides |= {name: budget.steps[name] for name in budget.fixed}
    elif budget and is_reset(MINUTES, request):
        budget = Budget(goal=plan.goal, minutes=None, preset=budget.preset)
    elif budget and any(is_reset(name, request) for name in budget.fixed):
        budget = _budget_for(plan, replace(request, minutes=budget.minutes), past, budget)
    elif budget:
        budget = _completed(plan, budget)

    budgets = [other for other in past if other != budget]
    if budget:
        budgets.append(budget)
    plan = replace(plan, remembered=replace(plan.remembered, overrides=overrides, budgets=budgets))
    if not budget:
        return plan
    plan = _with_lengths(plan, {k: v for k, v in budget.steps.items() if k not in overrides})
    runs_by_the_clock = any(name in plan.timed for name in _step_settings(plan))
    return replace(plan, minutes=budget.minutes if runs_by_the_clock else None)


def _in_force(plan: Plan, past: Sequence[Budget]) -> Budget | None:
    """Return the budget that a command with no `--minutes` keeps to.

    That is the latest budget of the same command, or else of any other. Sweeps keep only to each
    other's budgets. Every command uses the generators of the latest budget that had any.
    """
    usable: list[Budget] = []
    for budget in past:
        if budget.preset == plan.preset and (budget.goal == "sweep") == (plan.goal == "sweep"):
            usable.append(budget)
            if budget.minutes is None:  # `--reset minutes` forgets the budgets before it.
                usable.clear()
    if not usable:
        return None
    # A comparison's detectors are shorter than a run's, so a run prefers any other budget.
    ranked = sorted(usable, key=lambda one: (one.goal == plan.goal, one.goal != "compare"))
    steps = dict(ranked[-1].steps)
    for budget in usable:
        if GENERATOR_STEPS in budget.steps and plan.needs_generators:
            steps[GENERATOR_STEPS] = budget.steps[GENERATOR_STEPS]
    return ranked[-1].model_copy(update={"steps": steps})


def _completed(plan: Plan, budget: Budget) -> Budget:
    """Put on the clock any training of this command that another command's budget did not have."""
    if not any(isinstance(length, str) for length in budget.steps.values()):
        return budget
    values, missing = flatten(snapshot(plan.settings)), {}
    for name in _step_settings(plan):
        if name not in budget.steps and name not in plan.remembered.overrides:
            begun = _has_begun(plan, name, values[name])
            missing[name] = values[name] if begun else _clock_name(plan, budget.minutes)
    if not missing:
        return budget
    return budget.model_copy(update={"goal": plan.goal, "steps": budget.steps | missing})


def _clock_name(plan: Plan, minutes: float | None) -> str:
    """Name a budget. The name stands for the steps in its trainings' fingerprints."""
    return f"{plan.goal} in {minutes:g} minutes"


def _budget_for(
    plan: Plan, request: Request, past: Sequence[Budget], in_force: Budget | None
) -> Budget:
    """Return the budget for the command's `--minutes`. One that the run has had is found again."""
    asked = plan.goal, request.minutes, plan.preset
    same = next((b for b in reversed(past) if (b.goal, b.minutes, b.preset) == asked), None)
    budget = Budget(goal=plan.goal, minutes=request.minutes, preset=plan.preset or "cpu")
    values = flatten(snapshot(plan.settings))
    for name in _step_settings(plan):
        length: Length = _clock_name(plan, request.minutes)
        current = values[name]
        if in_force and name not in plan.remembered.overrides:
            current = in_force.steps.get(name, current)

        if name in request.overrides:
            length = values[name]
            budget.fixed.append(name)
        elif same and name in same.fixed:
            if not is_reset(name, request):
                length = same.steps[name]
                budget.fixed.append(name)
        elif same:
            # A step count is kept only for trainings that have begun. New ones go by the clock.
            earlier = same.steps.get(name, current)
            if isinstance(earlier, str) or _has_begun(plan, name, earlier):
                length = earlier
        elif name == GENERATOR_STEPS:
            # Another command's generators are built upon. New minutes for the same one redo them.
            first = next((b for b in past if b.steps.get(name) == current), None)
            redo = first is not None and first.goal == plan.goal and plan.goal != "compare"
            if not redo and any(job.finished for job in _jobs(plan, name, current)):
                length = current
        budget.steps[name] = length
    return budget


def _has_begun(plan: Plan, setting: str, length: Length) -> bool:
    return any(job.folder.files() for job in _jobs(plan, setting, length))


def _step_settings(plan: Plan) -> list[str]:
    """Name the `steps` settings of the trainings that this command has."""
    if plan.goal == "sweep":
        return [SWEEP_STEPS]
    needed = {GENERATOR_STEPS: plan.needs_generators, DETECTOR_STEPS: plan.needs_detector}
    return [name for name in needed if needed[name]]


def _jobs(plan: Plan, setting: str, length: Length) -> Sequence[AnyJob]:
    """Return the first jobs that a setting decides the length of, as they are at this length."""
    plan = _with_lengths(plan, {setting: length})
    if setting == SWEEP_STEPS:
        return [Sweep(plan).warm_start]
    return plan.all_generators if setting == GENERATOR_STEPS else [plan.first_detector]


def _with_lengths(plan: Plan, lengths: dict[str, Length]) -> Plan:
    counts = {name: length for name, length in lengths.items() if isinstance(length, int)}
    timed = {name: length for name, length in lengths.items() if isinstance(length, str)}
    settings = resolve(plan.preset or "cpu", {**plan.remembered.overrides, **counts})
    return replace(plan, settings=settings, timed=timed)
