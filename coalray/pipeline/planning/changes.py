"""Telling the user what has changed since the last command, and which stages that redoes."""

import json
from collections.abc import Sequence

from coalray.config.overrides import flatten
from coalray.pipeline.jobs.later import detector_jobs, synthetic_jobs
from coalray.pipeline.plan import Plan
from coalray.store import layout
from coalray.store.manifest import Manifest
from coalray.store.run_file import Budget, RunFile
from coalray.store.snapshots import snapshot


def describe_changes(plan: Plan, earlier: RunFile) -> list[str]:
    changes = [*_setting_changes(plan, earlier), *_data_changes(plan, earlier)]
    if list(plan.remembered.unlabelled_films) != earlier.unlabelled_films:
        changes.append("the unlabelled film")
    if plan.algorithms != earlier.algorithms:
        changes.append("this release of coalray makes some stages differently")
    if not changes:
        return []
    lines = [f"Changed since the last command: {'; '.join(changes)}."]
    redone = _redone_stages(plan, earlier)
    lines.append(f"That redoes {', '.join(redone)}." if redone else "That redoes nothing.")
    return lines


def _setting_changes(plan: Plan, earlier: RunFile) -> list[str]:
    before, now = flatten(earlier.settings), flatten(snapshot(plan.settings))
    changes, names = [], [name for name in now if name in before and name not in plan.timed]
    if earlier.preset != plan.preset:
        # Another preset changes most settings, so only those that the user gave are listed.
        given = earlier.overrides.keys() | plan.remembered.overrides.keys()
        names = [name for name in names if name in given]
        if earlier.preset:
            changes.append(f"the preset from {earlier.preset} to {plan.preset}")
    minutes = _last_minutes(plan.remembered.budgets)
    if minutes != _last_minutes(earlier.budgets):
        changes.append(f"--minutes to {minutes:g}" if minutes else "no more --minutes")
    for name in names:
        if before[name] != now[name]:
            changes.append(f"{name} from {_shown(before[name])} to {_shown(now[name])}")
    return changes


def _last_minutes(budgets: Sequence[Budget]) -> float | None:
    return budgets[-1].minutes if budgets else None


def _data_changes(plan: Plan, earlier: RunFile) -> list[str]:
    if earlier.outputs[layout.DATASET] == plan.within(plan.dataset.folder):
        return []
    before = earlier.photos
    if not before:
        return ["the photos or their labels"]
    now = {photo.pixels: photo.fingerprint for photo in plan.data.photos}
    counts = {
        "added": len(now.keys() - before.keys()),
        "removed": len(before.keys() - now.keys()),
        "relabelled, renamed or moved": sum(before[p] != now[p] for p in before.keys() & now),
    }
    return [
        f"{count} {'photo' if count == 1 else 'photos'} {what}"
        for what, count in counts.items()
        if count
    ]


def _redone_stages(plan: Plan, earlier: RunFile) -> list[str]:
    """List the stages that the run has had, and that the plan does not find finished."""
    redone = []
    if not plan.dataset.folder.has(Manifest.FILE):
        redone.append("the dataset's shards")
    generators = [job.title for job in plan.needed_generators if not job.finished]
    if generators and earlier.has_stage(layout.GENERATORS):
        redone.append(f"the generators ({', '.join(generators)})")
    sets = synthetic_jobs(plan)
    new_images = bool(generators) or not all(job.finished for job in sets.values())
    if new_images and earlier.has_stage(layout.SYNTHETIC) and any(arm.synth for arm in plan.arms):
        redone.append("the synthetic images")
    if plan.publishes_model and earlier.has_stage(layout.DETECTORS):
        detectors = detector_jobs(plan, sets)
        arms = [
            arm.name
            for arm in plan.arms
            if (arm.uses_generators and generators)
            or not detectors
            or not all(job.finished for job in detectors.get(arm.name, ()))
        ]
        if arms:
            redone.append(f"the detectors ({', '.join(arms)})")
    return redone


def _shown(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
