"""Writing `report.html` from whatever the run folder holds of the current dataset."""

from collections.abc import Callable
from functools import lru_cache

from coalray import __version__
from coalray.data.shards import ShardManifest
from coalray.gan.stored import GeneratorManifest
from coalray.pipeline.jobs.later import detector_jobs
from coalray.pipeline.jobs.names import generator_stage
from coalray.pipeline.plan import Plan
from coalray.pipeline.versions.held_out import evaluate_held_out
from coalray.pipeline.versions.registry import ModelVersions, Version
from coalray.report.page import Model, ReportContent, render
from coalray.report.results import Comparison, RunMetrics
from coalray.report.tables import Tables
from coalray.store import layout
from coalray.store.fingerprints import fingerprint
from coalray.store.folder import Folder
from coalray.store.manifest import Manifest
from coalray.store.run_file import RunFile
from coalray.training.history import History


def write_report(plan: Plan) -> None:
    """Write the report, unless the one that is there shows the same findings."""
    out, summary = plan.out, plan.data.summary()
    versions = ModelVersions(out)
    live = versions.live(lambda _: None)
    version = _version_to_show(plan, versions, live)
    metrics = RunMetrics.load(versions.folder(version.number)) if version else None
    comparison = Comparison.find(out)
    if comparison and comparison.dataset != plan.within(plan.dataset.folder):
        comparison = None
    tables = Tables.find(out)
    if tables and tables.dataset != plan.within(plan.dataset.folder):
        tables = None
    outputs = RunFile.load(out).outputs
    finished = {
        stage: out / outputs[stage]
        for stage in (*map(generator_stage, plan.specs), layout.SYNTHETIC)
        if stage in outputs and (out / outputs[stage]).has(Manifest.FILE)
    }
    parts = summary, metrics, comparison, tables, live
    shown = [part and part.model_dump(mode="json") for part in parts]
    stamp = fingerprint(__version__, shown, [plan.within(folder) for folder in finished.values()])
    if out.has(layout.REPORT) and stamp.encode() in out.read(layout.REPORT):
        return

    synthetic = finished.pop(layout.SYNTHETIC, None)
    generators = _current_generators(plan, list(finished.values()))
    content = ReportContent(
        stamp=stamp,
        name=str(plan.data.folder).rpartition("/")[2],
        data=summary,
        generators=generators,
        skipped=plan.skipped if generators or plan.needs_generators else {},
        synthetic=synthetic,
        model=_model(plan, versions.folder(version.number)) if version else None,
        live_version=live.number if live else None,
        comparison=comparison,
        tables=tables,
    )
    out.write(layout.REPORT, render(content).encode())


def _current_generators(
    plan: Plan, folders: list[Folder]
) -> list[tuple[Folder, GeneratorManifest]]:
    """Leave out any generator that learnt from another number of examples than there now are."""
    photos, current = plan.data.split("train"), []
    planned = {job.folder for job in plan.generators}
    for folder in folders:
        manifest = GeneratorManifest.load(folder)
        if folder in planned or manifest.examples == sum(map(manifest.spec.examples_in, photos)):
            current.append((folder, manifest))
    return current


def _version_to_show(plan: Plan, versions: ModelVersions, live: Version | None) -> Version | None:
    """Return the live version if it is of the current dataset, or else the newest that is."""
    dataset = plan.within(plan.dataset.folder)
    if live and live.dataset == dataset:
        return live
    return next((one for one in reversed(versions.all()) if one.dataset == dataset), None)


def _model(plan: Plan, folder: Folder) -> Model:
    metrics = RunMetrics.load(folder)
    return Model(
        metrics,
        evaluate_held_out(plan, folder),
        _photo_reader(plan),
        {name: History.load(job) for name, job in _trainings(plan, metrics).items()},
    )


def _trainings(plan: Plan, metrics: RunMetrics) -> dict[str, Folder]:
    """Name the folders of a model's trainings, in the order in which they ran."""
    folders = {arm: plan.out / path for arm, path in metrics.detectors.items()}
    if metrics.one_detector and plan.builds_one_detector:
        # With no usable generator an arm continues itself, and the metrics name only one half.
        for arm, (first, *later) in detector_jobs(plan, {}).items():
            if folders.get(arm) in [job.folder for job in later]:
                return {arm: first.folder, f"{arm}, continued": folders[arm]}
    return folders


def _photo_reader(plan: Plan) -> Callable[[int], bytes]:
    """Read held-out photos from the shards, since the user's folder may have changed meanwhile."""
    manifest = ShardManifest.load(plan.dataset.folder)

    @lru_cache(maxsize=4)
    def images(shard: str) -> list[bytes]:
        own = [one for one in manifest.shards if one.name == shard]
        samples = manifest.model_copy(update={"shards": own}).samples(
            plan.dataset.folder, plan.held_out
        )
        return [sample.image for sample in samples]

    places = [
        (shard.name, row)
        for shard in manifest.shards
        if shard.split == plan.held_out
        for row in range(shard.rows)
    ]

    def read(number: int) -> bytes:
        shard, row = places[number]
        return images(shard)[row]

    return read
