"""Resolving a request, and what the run folder remembers, into the plan of one command."""

import json
from dataclasses import replace

from coalray.config.overrides import resolve
from coalray.data.frames.unlabelled import usable_frames
from coalray.data.index import DatasetIndex
from coalray.detector.data.image_cache import cached_size
from coalray.errors import UserError
from coalray.pipeline.backend import Backend
from coalray.pipeline.display import Display
from coalray.pipeline.plan import Plan, Remembered, is_start_key
from coalray.pipeline.planning.budgets import with_budget
from coalray.pipeline.planning.changes import describe_changes
from coalray.pipeline.planning.continuing import with_starting_model
from coalray.pipeline.planning.remembering import remembered_overrides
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
    _announce(plan, request, earlier, display)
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


def _announce(plan: Plan, request: Request, earlier: RunFile | None, display: Display) -> None:
    kept = [
        f"{name}={json.dumps(value, ensure_ascii=False)}"
        for name, value in plan.remembered.overrides.items()
        if name not in request.overrides
    ]
    if plan.minutes and request.minutes is None:
        kept.append(f"--minutes {plan.minutes:g}")
    if kept:
        display.say(f"The run keeps {', '.join(kept)}. --reset NAME goes back to a default.")
    if request.minutes is not None and plan.remembered.budgets[-1].fixed:
        fixed = " and ".join(plan.remembered.budgets[-1].fixed)
        display.say(f"--minutes leaves {fixed} as you set it.")
    for line in describe_changes(plan, earlier) if earlier else ():
        display.say(line)
    if plan.goal == "model" and plan.has_generators and plan.settings.synth.mix == "auto":
        display.say(
            "This run has generators, so it uses generated objects too. To train without them, "
            "add --set synth.mix=paste."
        )
    if plan.needs_detector and not plan.first_detector.finished:
        for line in plan.detector_setup.describe():
            display.say(line)
        gigabytes = _image_cache_bytes(plan) / 1e9
        if gigabytes >= 1:
            display.say(f"Each detector needs up to {gigabytes:.0f} GB of room in TMPDIR.")
    if plan.start and not plan.first_detector.finished:
        display.say(
            f"The detectors continue from {plan.start.title}. "
            "--set detector.start_from=scratch starts them afresh."
        )


def _image_cache_bytes(plan: Plan) -> int:
    images = len(plan.data.split("train"))
    if any(arm.synth for arm in plan.arms):
        images += plan.settings.synth.images
    if plan.unlabelled:
        images += len(plan.unlabelled.photos)
    width, height = cached_size(plan.detector_setup.preprocessing)
    return 3 * width * height * images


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
    # The run keeps its copies, unless this command names a folder of weights.
    known = earlier.pretrained if earlier and not request.overrides.get("weights") else {}
    weights = copy_pretrained_models(plan.out, plan.settings, names, known, display.say)
    if not plan.needs_generators:
        return weights
    models = {name: found for name, found in weights.items() if not is_start_key(name)}
    return models | copy_starting_generators(plan, earlier, display.say)


def _is_finished(plan: Plan) -> bool:
    if plan.goal == "sweep":
        return Sweep(plan).stored_ranking() is not None
    if not (
        plan.dataset.folder.has(Manifest.FILE) and all(job.finished for job in plan.first_jobs)
    ):
        return False
    if plan.pseudo_labels and not plan.pseudo_labels.finished:
        return False
    sets = plan.synthetic_sets()
    if not all(job.finished for job in sets.values()):
        return False
    detectors = plan.detectors({arm: job for arm, job in sets.items() if job.usable})
    return all(job.finished for jobs in detectors.values() for job in jobs)
