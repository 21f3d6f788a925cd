"""`report.html`, from whatever the run folder holds of the current dataset."""

from coalray import __version__
from coalray.gan.stored import GeneratorManifest
from coalray.pipeline.delivery import held_out, standing
from coalray.pipeline.plan import Plan, folder_name
from coalray.pipeline.run_file import RunFile
from coalray.report.page import REPORT, Findings, Model, render
from coalray.report.results import Comparison
from coalray.store.fingerprints import fingerprint
from coalray.store.manifest import Manifest
from coalray.training.history import History


def write_report(plan: Plan, run: RunFile) -> None:
    """Unless it is up to date."""
    out, data, metrics = plan.out, plan.data, standing(plan, lambda _: None)
    comparison = Comparison.find(out)
    if comparison and comparison.dataset != plan.within(plan.dataset.folder):
        comparison = None
    stages = [f"generators/{folder_name(spec)}" for spec in plan.specs[0]]
    finished = {
        stage: out / path
        for stage in (*stages, "synthetic")
        if (path := run.outputs.get(stage)) and (out / path).has(Manifest.FILE)
    }
    summary = data.summary()
    shown = [part and part.model_dump(mode="json") for part in (summary, metrics, comparison)]
    stamp = fingerprint(__version__, shown, [plan.within(f) for f in finished.values()])
    if out.has(REPORT) and stamp.encode() in out.read(REPORT):
        return
    model = None
    if metrics:
        photos = data.split(plan.held_out)
        model = Model(
            metrics,
            held_out(plan, out / "model"),
            lambda number: data.read(photos[number]),
            {arm: History.load(out / path) for arm, path in metrics.detectors.items()},
        )
    synthetic = finished.pop("synthetic", None)
    findings = Findings(
        stamp=stamp,
        name=str(data.folder).rpartition("/")[2],
        data=summary,
        generators=[
            (folder, manifest)
            for folder in finished.values()
            if (manifest := GeneratorManifest.load(folder)).examples
            == sum(map(manifest.spec.examples_in, data.split("train")))  # or it is of older data
        ],
        skipped=plan.specs[1],
        synthetic=synthetic,
        model=model,
        comparison=comparison,
    )
    out.write(REPORT, render(findings).encode())
