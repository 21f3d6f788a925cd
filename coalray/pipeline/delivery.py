"""Choosing between the detectors on validation, scoring the winner on test, and `RUN/model`."""

from collections.abc import Callable, Mapping

from coalray.detector.job import DETECTIONS, DetectorJob
from coalray.evaluation.bootstrap import difference, resample
from coalray.evaluation.coco import SCORING_CONFIDENCE, Evaluation
from coalray.inference.card import ModelCard
from coalray.inference.detector import Detector
from coalray.pipeline.plan import Plan
from coalray.report.results import BASELINE, RunMetrics
from coalray.store.fingerprints import stage_fingerprint
from coalray.store.folder import Folder
from coalray.store.manifest import Manifest, find_damage, write_files

_FOUND = "detections.json"


def held_out(plan: Plan, model: Folder) -> Evaluation:
    """On the test photos, or else on validation. The detections are made once, and kept."""
    card, split = ModelCard.load(model), plan.held_out
    photos = plan.data.split(split)
    name = stage_fingerprint(
        plan.algorithms["scores"], card.files, card.classes, [photo.pixels for photo in photos]
    )
    folder = plan.out / f"scores/{name}"
    if not folder.has(Manifest.FILE) or find_damage(folder):
        detector = Detector.load(model)
        found = [detector.detect(s.image, SCORING_CONFIDENCE) for s in plan.dataset.samples(split)]
        Manifest(files=write_files(folder, {_FOUND: DETECTIONS.dump_json(found)})).save(folder)
    found = DETECTIONS.validate_json(Manifest.load(folder).read(folder, _FOUND))
    return Evaluation([photo.instances for photo in photos], found, card.thresholds)


def validation_ap(job: DetectorJob) -> float:
    return ModelCard.load(job.model).scores["val"].ap or 0


def standing(plan: Plan, say: Callable[[str], None]) -> RunMetrics | None:
    """The metrics, if `RUN/model` is the sound model that they are of, and of this dataset."""
    metrics = RunMetrics.find(plan.out)
    if not metrics or metrics.dataset != plan.within(plan.dataset.folder):
        return None
    if finding := find_damage(plan.out / "model", kind=ModelCard):
        say(f"{finding}. It is made again.")
        return None
    card = ModelCard.find(plan.out / "model")
    winner = ModelCard.find(plan.out / f"{metrics.detectors[metrics.delivered]}/model")
    return metrics if card and winner and card.files == winner.files else None


def folders_of(plan: Plan, detectors: Mapping[str, DetectorJob]) -> dict[str, str]:
    return {arm: plan.within(job.folder) for arm, job in detectors.items()}


def deliver(
    plan: Plan, detectors: Mapping[str, DetectorJob], winner: str | None = None
) -> RunMetrics:
    ranked = sorted(detectors, key=lambda arm: -validation_ap(detectors[arm]))
    gain, rivals = None, [arm for arm in ranked if detectors[arm].synthetic]
    if rivals and BASELINE in detectors:
        gain = difference(*([resample(detectors[a].validation())] for a in (rivals[0], BASELINE)))
    source = detectors[winner := winner or ranked[0]].model
    card = ModelCard.load(source)
    if plan.held_out == "test":
        card.scores["test"] = held_out(plan, source).scores()
    card.seen_photos = [photo.pixels for photo in plan.data.photos if photo.split != "test"]
    card.copy_model(source, plan.out / "model")
    metrics = RunMetrics(
        dataset=plan.within(plan.dataset.folder),
        detectors=folders_of(plan, detectors),
        recipe=plan.recipe,
        delivered=winner,
        val={arm: ModelCard.load(job.model).scores["val"] for arm, job in detectors.items()},
        synthetic_gain=gain,
        test=card.scores.get("test"),
    )
    metrics.save(plan.out)
    return metrics
