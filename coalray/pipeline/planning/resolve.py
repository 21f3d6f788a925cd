"""Resolving a request, and what the run folder remembers, into the plan of one command."""

from dataclasses import replace

from coalray.config.overrides import resolve
from coalray.data.index import DatasetIndex
from coalray.errors import UserError
from coalray.pipeline.backend import Backend
from coalray.pipeline.display import Display
from coalray.pipeline.plan import Plan
from coalray.pipeline.planning.step_counts import StepCounts
from coalray.pipeline.pretrained import gather_models, gather_starts
from coalray.pipeline.request import Request
from coalray.pipeline.stages import Stages, is_usable
from coalray.pipeline.sweep import Sweep
from coalray.store.fingerprints import ALGORITHMS
from coalray.store.manifest import Manifest
from coalray.store.run_file import RunFile


def resolve_plan(
    request: Request,
    data: DatasetIndex,
    earlier: RunFile | None,
    backend: Backend,
    display: Display,
) -> Plan:
    preset = _choose_preset(request, earlier, backend)
    # Until a preset is chosen only the data settings matter, and those are the same in all.
    settings = resolve(preset or "cpu", request.overrides)
    draft = Plan(request.out, data, settings, goal=request.goal, preset=preset, label=request.label)
    _check_goal(draft)
    draft = replace(draft, weights=_gather_weights(draft, earlier, display))

    dataset = draft.within(draft.dataset.folder)
    counts = StepCounts(request, preset or "cpu", dataset, earlier.budgets if earlier else [])
    plan = _with_step_counts(draft, counts, request)
    if counts.missing:
        Stages(plan, backend, display).ingest()
        if request.goal == "sweep":
            counts.make_for_sweep(Sweep(plan), backend, display)
        else:
            counts.make(plan, backend, display)
        plan = _with_step_counts(draft, counts, request)

    # A finished run stays finished. Any other is made with today's algorithms throughout, so that
    # no checkpoint is resumed by another algorithm than the one that wrote it.
    if earlier and earlier.algorithms != ALGORITHMS:
        as_stored = replace(plan, algorithms={**ALGORITHMS, **earlier.algorithms})
        if _is_finished(as_stored):
            return as_stored
    return plan


def _choose_preset(request: Request, earlier: RunFile | None, backend: Backend) -> str | None:
    if request.preset:
        return request.preset
    if earlier and earlier.preset:
        return earlier.preset
    if request.goal == "ingest":
        return None
    return "gpu" if backend.has_gpus() else "cpu"


def _check_goal(plan: Plan) -> None:
    """Refuse a goal that this dataset cannot reach."""
    data = plan.data
    if plan.goal in ("real-detector", "compare") and not data.boxed:
        raise UserError(f"{data.folder} has class folders, and a detector needs boxes.")
    if plan.needs_detector and not any(photo.objects for photo in data.split("val")):
        raise UserError(
            "No validation photo holds an object, so no detector can be chosen. Add photos."
        )
    pastes = any("paste" in arm.name for arm in plan.arms)
    if plan.needs_generators and not (plan.specs or plan.delivers or pastes):
        title, reason = next(iter(plan.skipped.items()))
        raise UserError(
            f"No generator for {title}: {reason}. No other class has enough either. Add photos."
        )


def _gather_weights(plan: Plan, earlier: RunFile | None, display: Display) -> dict[str, str]:
    names = plan.settings.pretrained(plan.needs_generators, plan.needs_detector)
    weights = gather_models(plan.out, plan.settings, names, earlier, display.say)
    if not plan.needs_generators:
        return weights
    models = {name: found for name, found in weights.items() if " from " not in name}
    return models | gather_starts(plan, earlier, display.say)


def _with_step_counts(plan: Plan, counts: StepCounts, request: Request) -> Plan:
    settings = resolve(plan.preset or "cpu", {**counts.steps, **request.overrides})
    return replace(plan, settings=settings, budgets=counts.budgets, deadlines=counts.deadlines)


def _is_finished(plan: Plan) -> bool:
    if plan.goal == "sweep":
        return Sweep(plan).stored_ranking() is not None
    if not (
        plan.dataset.folder.has(Manifest.FILE) and all(job.finished for job in plan.first_jobs)
    ):
        return False
    sets = plan.synthetic_sets()
    if not all(job.finished for job in sets.values()):
        return False
    detectors = plan.detectors({arm: job for arm, job in sets.items() if is_usable(job)})
    return all(job.finished for jobs in detectors.values() for job in jobs)
