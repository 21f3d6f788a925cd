"""Every arm's detectors on the held-out photos, and the differences between the arms."""

from collections.abc import Mapping, Sequence
from statistics import fmean

from coalray.data.shards import ShardManifest
from coalray.detector.job import DetectorJob
from coalray.evaluation.bootstrap import Resampled, difference, resample
from coalray.evaluation.scores import AveragePrecision
from coalray.pipeline.arms import MAIN
from coalray.pipeline.delivery import held_out, validation_ap
from coalray.pipeline.display import Display
from coalray.pipeline.plan import Plan
from coalray.report.results import BASELINE, ArmResult, Comparison, Contrast
from coalray.store.fingerprints import fingerprint

Detectors = Mapping[str, Sequence[DetectorJob]]
"""By arm, one for each seed."""

_TITLE = "scoring"


def inputs_of(plan: Plan, detectors: Detectors) -> str:
    folders = [job.folder for jobs in detectors.values() for job in jobs]
    return fingerprint([plan.within(folder) for folder in (plan.dataset.folder, *folders)])


def compare(plan: Plan, detectors: Detectors, display: Display) -> Comparison:
    scored: dict[str, list[Resampled]] = {}
    with display.board([_TITLE]) as board:
        for done, (arm, jobs) in enumerate(detectors.items()):
            board.show(_TITLE, "scoring", done / len(detectors), f"{done}/{len(detectors)} arms")
            scored[arm] = [resample(held_out(plan, job.model)) for job in jobs]
        board.show(_TITLE, "done", 1)
    arms = {arm: _result(jobs, scored[arm]) for arm, jobs in detectors.items()}
    main = [arm.name for arm in MAIN if arm.name in arms]
    pairs = [
        (arm, over) for n, over in enumerate(main) if "gan" not in over for arm in main[n + 1 :]
    ]
    pairs += [(arm, BASELINE) for arm in arms if arm not in main]
    return Comparison(
        dataset=plan.within(plan.dataset.folder),
        inputs=inputs_of(plan, detectors),
        recipe=plan.recipe,
        split=plan.held_out,
        photos=len(plan.data.split(plan.held_out)),
        steps=plan.settings.detector.steps,
        seeds=[job.seed for job in detectors[BASELINE]],
        arms=arms,
        differences=[
            Contrast(arm=arm, over=over, **difference(scored[arm], scored[over]).model_dump())
            for arm, over in pairs
        ],
        winner=max(main, key=lambda arm: arms[arm].val_ap),
    )


def _result(jobs: Sequence[DetectorJob], scored: Sequence[Resampled]) -> ArmResult:
    scores, synthetic = [one.scores for one in scored], jobs[0].synthetic
    return ArmResult(
        **_mean(scores).model_dump(),
        per_class={n: _mean([s.per_class[n] for s in scores]) for n in scores[0].per_class},
        ap_by_seed=[one.ap or 0 for one in scores],
        val_ap=round(fmean(map(validation_ap, jobs)), 4),
        synthetic_images=ShardManifest.load(synthetic.folder).rows("train") if synthetic else 0,
    )


def _mean(rows: Sequence[AveragePrecision]) -> AveragePrecision:
    def of(values: list[float | None]) -> float | None:
        return round(fmean(value or 0 for value in values), 4) if rows[0].objects else None

    ap50, ap = of([row.ap50 for row in rows]), of([row.ap for row in rows])
    return AveragePrecision(objects=rows[0].objects, ap50=ap50, ap=ap)
