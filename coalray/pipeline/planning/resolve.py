"""Resolving a request, and what the run folder remembers, into the plan of one command."""

from dataclasses import replace

from coalray.config.overrides import resolve
from coalray.data.frames.unlabelled import usable_frames
from coalray.data.index import DatasetIndex
from coalray.errors import UserError
from coalray.pipeline.backend import Backend
from coalray.pipeline.display import Display
from coalray.pipeline.jobs.later import detector_jobs, synthetic_jobs
from coalray.pipeline.jobs.names import is_start_key
from coalray.pipeline.plan import Plan, Remembered
from coalray.pipeline.planning.announcing import announce
from coalray.pipeline.planning.budgets import with_budget
from coalray.pipeline.planning.continuing import with_starting_model
from coalray.pipeline.planning.remembering import remembered_overrides, remembered_weights
from coalray.pipeline.planning.weight_copies import copy_pretrained_models, copy_starting_generators
from coalray.pipeline.request import Request
from coalray.pipeline.sweep import Sweep
from coalray.store import layout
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
    remembered = remembered_overrides(request, earlier)
    overrides = remembered | dict(request.overrides)
    preset = choose_preset(request, earlier, backend)
    plan = Plan(
        request.out,
        data,
        # Until a preset is chosen only the data settings matter, and those are the same in all.
        resolve(preset or "cpu", overrides),
        goal=request.goal,
        preset=preset,
        sweep_class=request.sweep_class,
        started=request.started,
        has_generators=earlier is not None and earlier.has_stage(layout.GENERATORS),
        remembered=Remembered(
            overrides, clear_films=request.clear_films, unlabelled_films=request.unlabelled_films
        ),
    )
    check_goal(plan)
    plan = _with_unlabelled_frames(plan, earlier, display)
    plan = replace(plan, weights=_gather_weights(plan, request, earlier, display))
    plan = with_budget(plan, request, earlier.budgets if earlier else [])
    plan = with_starting_model(plan, request, earlier.starts if earlier else [], display.say)

    # A finished run stays finished. Any other is made with today's algorithms throughout, so that
    # no checkpoint is resumed by another algorithm than the one that wrote it.
    if earlier and earlier.algorithms != ALGORITHMS:
        as_stored = replace(plan, algorithms={**ALGORITHMS, **earlier.algorithms})
        if _is_finished(as_stored):
            plan = as_stored
    announce(plan, request, earlier, display)
    return plan


def _with_unlabelled_frames(plan: Plan, earlier: RunFile | None, display: Display) -> Plan:
    films = plan.remembered.unlabelled_films
    if not (films and plan.goal in ("real-detector", "model")):
        return plan
    home, splits = plan.out / layout.UNLABELLED_FRAMES, earlier.splits if earlier else {}
    frames = usable_frames(
        plan.data, home, [film.copy_name for film in films], plan.settings.data, splits
    )
    for note in frames.findings.notes:
        display.say(note)
    return replace(plan, unlabelled=frames if frames.photos else None)


def choose_preset(request: Request, earlier: RunFile | None, backend: Backend) -> str | None:
    if request.preset:
        return request.preset
    if earlier and earlier.preset:
        return earlier.preset
    if request.goal == "ingest":
        return None
    return "gpu" if backend.has_gpus() else "cpu"


def check_goal(plan: Plan) -> None:
    """Refuse a goal that this dataset cannot reach."""
    data = plan.data
    if plan.goal in ("real-detector", "compare") and not data.boxed:
        raise UserError(f"{data.folder} has class folders, and a detector needs boxes.")
    if plan.needs_detector and not any(photo.objects for photo in data.split("val")):
        raise UserError(
            "No validation photo holds an object, so no detector can be chosen. Add photos."
        )
    pastes = any("paste" in arm.name for arm in plan.arms)
    if plan.needs_generators and not (plan.specs or plan.publishes_model or pastes):
        title, reason = next(iter(plan.skipped.items()))
        raise UserError(
            f"No generator for {title}: {reason}. No other class has enough either. Add photos."
        )


def _gather_weights(
    plan: Plan, request: Request, earlier: RunFile | None, display: Display
) -> dict[str, str]:
    names = plan.settings.pretrained(
        plan.needs_generators, plan.needs_detector, bool(plan.needed_outlines or plan.unlabelled)
    )
    known = remembered_weights(request, earlier)
    weights = copy_pretrained_models(plan.out, plan.settings, names, known, display.say)
    if not plan.needs_generators:
        return weights
    models = {name: found for name, found in weights.items() if not is_start_key(name)}
    return models | copy_starting_generators(plan, earlier, display.say)


def _is_finished(plan: Plan) -> bool:
    if plan.goal == "sweep":
        return Sweep(plan).stored_ranking() is not None
    if not plan.dataset.folder.has(Manifest.FILE):
        return False
    if not all(job.finished for job in plan.first_jobs):
        return False
    if plan.pseudo_labels and not plan.pseudo_labels.finished:
        return False
    sets = synthetic_jobs(plan)
    if not all(job.finished for job in sets.values()):
        return False
    detectors = detector_jobs(plan, {arm: job for arm, job in sets.items() if job.usable})
    return all(job.finished for jobs in detectors.values() for job in jobs)
