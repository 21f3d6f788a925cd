"""Writing `run.json`, as a command learns where its outputs lie."""

from collections.abc import Sequence
from importlib.metadata import version

from coalray.config.overrides import flatten
from coalray.pipeline.plan import Plan
from coalray.store import layout
from coalray.store.folder import Folder
from coalray.store.run_file import RunFile
from coalray.store.snapshots import snapshot

_LIBRARIES = "coalray", "torch", "ray", "pyarrow", "timm"


def record_outputs(plan: Plan, *current: Folder, needed: Sequence[Folder] = ()) -> None:
    """Write `run.json`.

    The dataset, the first jobs and the folders in `current` become their stages' current outputs.
    The folders in `needed` are not current, but the command uses them too.
    """
    earlier, data = RunFile.find(plan.out), plan.data
    jobs = plan.needed_outlines, *plan.first_jobs
    first = [plan.dataset.folder, *(job.folder for job in jobs if job)]
    if plan.first_set:
        needed = [*needed, plan.first_set.folder]
    paths = [plan.within(folder) for folder in (*first, *current)]
    outputs = {path.rpartition("/")[0]: path for path in paths}
    by_goal = {}
    if earlier and earlier.outputs[layout.DATASET] == outputs[layout.DATASET]:
        outputs, by_goal = earlier.outputs | outputs, dict(earlier.needed)
    elif earlier:
        # Only generators carry over. Any other output may hold photos that are now held out.
        for stage, path in earlier.outputs.items():
            if stage.startswith(f"{layout.GENERATORS}/"):
                outputs.setdefault(stage, path)

    # The same work keeps what was recorded for it, and other work replaces that.
    used = {*paths, *map(plan.within, needed)}
    settings, recorded = snapshot(plan.settings), set(by_goal.get(plan.goal, ()))
    if earlier and earlier.settings == settings and recorded.issuperset(map(plan.within, first)):
        used |= recorded
    by_goal[plan.goal] = sorted(used)

    values = flatten(settings)
    frames = plan.unlabelled.chosen_splits if plan.unlabelled else {}
    run_file = RunFile(
        data=str(data.folder),
        preset=plan.preset,
        overrides={name: values[name] for name in plan.remembered.overrides},
        settings=settings,
        algorithms=dict(plan.algorithms),
        versions={name: version(name) for name in _LIBRARIES},
        budgets=list(plan.remembered.budgets),
        pretrained=dict(plan.weights),
        starts=list(plan.remembered.starts),
        clear_films=list(plan.remembered.clear_films),
        unlabelled_films=list(plan.remembered.unlabelled_films),
        outputs=outputs,
        needed=by_goal,
        splits=(earlier.splits if earlier else {}) | frames | data.chosen_splits,
        photos={photo.pixels: photo.fingerprint for photo in data.photos},
    )
    if run_file != earlier:
        run_file.save(plan.out)
