"""The order of a comparison, which measures what each kind of augmentation gains."""

from collections.abc import Mapping, Sequence
from statistics import fmean

from coalray.data.shards import ShardManifest
from coalray.detector.job import DetectorJob
from coalray.evaluation.bootstrap import Resampled, difference, mask_difference
from coalray.evaluation.scores import AveragePrecision, MaskScores, Scores, mean_ap
from coalray.pipeline.arms import MAIN
from coalray.pipeline.backend import Backend
from coalray.pipeline.display import Display
from coalray.pipeline.jobs.later import Detectors
from coalray.pipeline.plan import Plan
from coalray.pipeline.reporting import write_report
from coalray.pipeline.request import Outcome
from coalray.pipeline.stages import Stages
from coalray.pipeline.versions.held_out import resample_held_out
from coalray.pipeline.versions.publishing import publish, select_model, validation_ap
from coalray.report.results import BASELINE, ArmResult, Comparison, Contrast
from coalray.store.fingerprints import fingerprint
from coalray.training.history import Trained


def compare(plan: Plan, backend: Backend, display: Display) -> Outcome:
    stages = Stages(plan, backend, display)
    outcome = stages.outcome
    stages.ingest()
    stages.outline()
    stages.train_baseline_and_generators()
    synthetic_sets = stages.generate()
    detectors = stages.train_detectors(synthetic_sets)
    if BASELINE in detectors:
        outcome.comparison = _stored_comparison(plan, detectors)
        if not outcome.comparison:
            outcome.worked = True
            outcome.comparison = _score_arms(plan, detectors, display)
            outcome.comparison.save(plan.out)
        main = {arm.name: detectors[arm.name] for arm in MAIN if arm.name in detectors}
        publish(plan, select_model(main, outcome.comparison.winner), outcome, display)
    write_report(plan)
    return outcome


def _inputs(plan: Plan, detectors: Detectors) -> str:
    folders = [job.folder for jobs in detectors.values() for job in jobs]
    return fingerprint([plan.within(folder) for folder in (plan.dataset.folder, *folders)])


def _stored_comparison(plan: Plan, detectors: Detectors) -> Comparison | None:
    comparison = Comparison.find(plan.out)
    return comparison if comparison and comparison.inputs == _inputs(plan, detectors) else None


def _score_arms(plan: Plan, detectors: Detectors, display: Display) -> Comparison:
    """Score every detector on the held-out photos, and bootstrap the differences between arms."""
    scored = resample_held_out(plan, detectors, display)
    arms = {arm: _arm_result(jobs, scored[arm]) for arm, jobs in detectors.items()}

    # A main arm is compared with each earlier arm that has no generated images, and any other arm
    # with the baseline.
    main = [arm for arm in MAIN if arm.name in arms]
    main_names = [arm.name for arm in main]
    pairs = []
    for index, control in enumerate(main):
        if not control.uses_generators:
            pairs += [(name, control.name) for name in main_names[index + 1 :]]
    pairs += [(name, BASELINE) for name in arms if name not in main_names]
    return Comparison(
        dataset=plan.within(plan.dataset.folder),
        inputs=_inputs(plan, detectors),
        recipe=plan.recipe,
        split=plan.held_out,
        photos=len(plan.data.split(plan.held_out)),
        steps=Trained.load(detectors[BASELINE][0].folder).training.steps,
        seeds=list(plan.seeds),
        arms=arms,
        differences=[_contrast(arm, over, scored) for arm, over in pairs],
        winner=max(main_names, key=lambda name: arms[name].val_ap),
    )


def _contrast(arm: str, over: str, scored: Mapping[str, Sequence[Resampled]]) -> Contrast:
    boxes = difference(scored[arm], scored[over])
    masks = mask_difference(scored[arm], scored[over])
    return Contrast(arm=arm, over=over, masks=masks, **boxes.model_dump())


def _arm_result(jobs: Sequence[DetectorJob], scored: Sequence[Resampled]) -> ArmResult:
    scores, synthetic = [seed.scores for seed in scored], jobs[0].synthetic
    return ArmResult(
        **mean_ap(scores).model_dump(),
        per_class=_mean_per_class(scores),
        masks=_mean_masks(scores),
        ap_by_seed=[seed.ap or 0 for seed in scores],
        val_ap=round(fmean(map(validation_ap, jobs)), 4),
        synthetic_images=ShardManifest.load(synthetic.folder).rows("train") if synthetic else 0,
    )


def _mean_masks(scores: Sequence[Scores]) -> MaskScores | None:
    masks = [seed.masks for seed in scores if seed.masks]
    if len(masks) < len(scores):
        return None
    return MaskScores(**mean_ap(masks).model_dump(), per_class=_mean_per_class(masks))


def _mean_per_class(seeds: Sequence[Scores | MaskScores]) -> dict[str, AveragePrecision]:
    return {name: mean_ap([seed.per_class[name] for seed in seeds]) for name in seeds[0].per_class}
