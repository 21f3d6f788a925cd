"""Selecting a detector on validation, scoring it on the test split, and publishing `RUN/model`."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from coalray.detector.job import DETECTIONS, DetectorJob
from coalray.evaluation.bootstrap import difference, resample
from coalray.evaluation.coco import SCORING_CONFIDENCE, Evaluation
from coalray.inference.card import ModelCard
from coalray.inference.detector import Detector
from coalray.pipeline.arms import REAL
from coalray.pipeline.display import Display
from coalray.pipeline.plan import Detectors, Plan
from coalray.pipeline.request import Outcome
from coalray.report.results import BASELINE, RunMetrics
from coalray.store import layout
from coalray.store.fingerprints import stage_fingerprint
from coalray.store.folder import Folder
from coalray.store.manifest import Manifest, find_damage, write_files

_DETECTIONS_FILE = "detections.json"


class Selection(NamedTuple):
    by_arm: Mapping[str, DetectorJob]
    """Each arm's best seed."""
    arm: str
    """The arm that won."""

    @property
    def winner(self) -> DetectorJob:
        return self.by_arm[self.arm]


def select_model(detectors: Detectors, arm: str | None = None) -> Selection:
    """Select the detector with the highest AP on validation, within `arm` if that is given."""
    by_arm = {name: max(jobs, key=validation_ap) for name, jobs in detectors.items()}
    return Selection(by_arm, arm or max(by_arm, key=lambda name: validation_ap(by_arm[name])))


def publish_run(plan: Plan, selection: Selection, outcome: Outcome, display: Display) -> None:
    """Publish a run's winner, unless it is there already or a comparison found a better model."""
    outcome.metrics = before = published_metrics(plan, display.say)
    if before and before.detectors == _folders(plan, selection):
        return
    ours = validation_ap(selection.winner)
    theirs = (before.val[before.delivered].ap or 0) if before else 0
    if before and theirs > ours:
        lead = f"`{before.delivered}` model (validation AP {theirs:.3f} against {ours:.3f})"
        if plan.goal == "model" and REAL.name in before.val and before.recipe == plan.recipe:
            outcome.notes.append(f"The run keeps the comparison's {lead}.")
            return
        outcome.notes.append(f"This replaces a {lead}. Its own command brings it back.")
    outcome.worked, outcome.metrics = True, publish(plan, selection)


def publish(plan: Plan, selection: Selection) -> RunMetrics:
    by_arm, source = selection.by_arm, selection.winner.model
    card = ModelCard.load(source)
    if plan.held_out == "test":
        card.scores["test"] = evaluate_held_out(plan, source).scores()
    card.seen_photos = [photo.pixels for photo in plan.data.photos if photo.split != "test"]
    card.copy_model(source, plan.out / layout.MODEL)

    gain, synthetic = None, [job for job in by_arm.values() if job.synthetic]
    if synthetic and BASELINE in by_arm:
        best = max(synthetic, key=validation_ap)
        gain = difference([resample(best.validation())], [resample(by_arm[BASELINE].validation())])
    metrics = RunMetrics(
        dataset=plan.within(plan.dataset.folder),
        detectors=_folders(plan, selection),
        recipe=plan.recipe,
        delivered=selection.arm,
        val={arm: ModelCard.load(job.model).scores["val"] for arm, job in by_arm.items()},
        synthetic_gain=gain,
        test=card.scores.get("test"),
    )
    metrics.save(plan.out)
    return metrics


def published_metrics(plan: Plan, say: Callable[[str], None]) -> RunMetrics | None:
    """Return `metrics.json`, if it is of this dataset and of an undamaged `RUN/model`."""
    metrics = RunMetrics.find(plan.out)
    if not metrics or metrics.dataset != plan.within(plan.dataset.folder):
        return None
    finding = find_damage(plan.out / layout.MODEL, kind=ModelCard)
    if finding:
        say(f"{finding}. It is made again.")
        return None
    card = ModelCard.find(plan.out / layout.MODEL)
    winner = ModelCard.find(plan.out / f"{metrics.detectors[metrics.delivered]}/model")
    return metrics if card and winner and card.files == winner.files else None


def evaluate_held_out(plan: Plan, model: Folder) -> Evaluation:
    """Evaluate a model on the reported split. Its detections are made once, and kept."""
    card, split = ModelCard.load(model), plan.held_out
    photos = plan.data.split(split)
    pixels = [photo.pixels for photo in photos]
    name = stage_fingerprint(plan.algorithms["scores"], card.files, card.classes, pixels)
    folder = plan.out / f"{layout.SCORES}/{name}"
    if not folder.has(Manifest.FILE) or find_damage(folder):
        detector = Detector.load(model)
        found = [detector.detect(s.image, SCORING_CONFIDENCE) for s in plan.dataset.samples(split)]
        files = write_files(folder, {_DETECTIONS_FILE: DETECTIONS.dump_json(found)})
        Manifest(files=files).save(folder)
    found = DETECTIONS.validate_json(Manifest.load(folder).read(folder, _DETECTIONS_FILE))
    return Evaluation([photo.instances for photo in photos], found, card.thresholds)


def validation_ap(job: DetectorJob) -> float:
    return ModelCard.load(job.model).scores["val"].ap or 0


def _folders(plan: Plan, selection: Selection) -> dict[str, str]:
    return {arm: plan.within(job.folder) for arm, job in selection.by_arm.items()}
