"""Writing `report.html` from whatever the run folder holds of the current dataset."""

from coalray import __version__
from coalray.gan.stored import GeneratorManifest
from coalray.pipeline.jobs import generator_stage
from coalray.pipeline.plan import Plan
from coalray.pipeline.publishing import evaluate_held_out, published_metrics
from coalray.report.page import Findings, Model, render
from coalray.report.results import Comparison, RunMetrics
from coalray.store import layout
from coalray.store.fingerprints import fingerprint
from coalray.store.folder import Folder
from coalray.store.manifest import Manifest
from coalray.store.run_file import RunFile
from coalray.training.history import History


def write_report(plan: Plan) -> None:
    """Write the report, unless the one that is there shows the same findings."""
    out, summary = plan.out, plan.data.summary()
    metrics = published_metrics(plan, lambda _: None)
    comparison = Comparison.find(out)
    if comparison and comparison.dataset != plan.within(plan.dataset.folder):
        comparison = None
    outputs = RunFile.load(out).outputs
    finished = {
        stage: out / outputs[stage]
        for stage in (*map(generator_stage, plan.specs), layout.SYNTHETIC)
        if stage in outputs and (out / outputs[stage]).has(Manifest.FILE)
    }
    shown = [part and part.model_dump(mode="json") for part in (summary, metrics, comparison)]
    stamp = fingerprint(__version__, shown, [plan.within(folder) for folder in finished.values()])
    if out.has(layout.REPORT) and stamp.encode() in out.read(layout.REPORT):
        return

    synthetic = finished.pop(layout.SYNTHETIC, None)
    findings = Findings(
        stamp=stamp,
        name=str(plan.data.folder).rpartition("/")[2],
        data=summary,
        generators=_current_generators(plan, list(finished.values())),
        skipped=plan.skipped,
        synthetic=synthetic,
        model=_model(plan, metrics) if metrics else None,
        comparison=comparison,
    )
    out.write(layout.REPORT, render(findings).encode())


def _current_generators(
    plan: Plan, folders: list[Folder]
) -> list[tuple[Folder, GeneratorManifest]]:
    """Leave out any generator that learnt from another number of examples than there now are."""
    photos, current = plan.data.split("train"), []
    for folder in folders:
        manifest = GeneratorManifest.load(folder)
        if manifest.examples == sum(map(manifest.spec.examples_in, photos)):
            current.append((folder, manifest))
    return current


def _model(plan: Plan, metrics: RunMetrics) -> Model:
    photos = plan.data.split(plan.held_out)
    return Model(
        metrics,
        evaluate_held_out(plan, plan.out / layout.MODEL),
        lambda number: plan.data.read(photos[number]),
        {arm: History.load(plan.out / path) for arm, path in metrics.detectors.items()},
    )
