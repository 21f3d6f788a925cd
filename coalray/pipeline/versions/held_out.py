"""A model's detections on a run's held-out photos. They are made once, and kept in `scores/`."""

from coalray.data.detections import Detections
from coalray.data.sample import Split
from coalray.detector.job import DETECTIONS
from coalray.evaluation.bootstrap import Resampled, resample
from coalray.evaluation.coco import SCORING_CONFIDENCE, Evaluation
from coalray.inference.card import ModelCard
from coalray.inference.detector import Detector
from coalray.pipeline.display import Display
from coalray.pipeline.jobs.later import Detectors
from coalray.pipeline.plan import Plan
from coalray.store import layout
from coalray.store.fingerprints import stage_fingerprint
from coalray.store.folder import Folder
from coalray.store.manifest import Manifest, find_damage, write_files

_FILE = "detections.json"
_TITLE = "scoring"


def detections_on(plan: Plan, model: Folder, split: Split) -> list[Detections]:
    card = ModelCard.load(model)
    pixels = [photo.pixels for photo in plan.data.split(split)]
    name = stage_fingerprint(plan.algorithms["scores"], card.files, card.classes, pixels)
    folder = plan.out / f"{layout.SCORES}/{name}"
    if not folder.has(Manifest.FILE) or find_damage(folder):
        detector = Detector.load(model)
        found = [detector.detect(s.image, SCORING_CONFIDENCE) for s in plan.dataset.samples(split)]
        Manifest(files=write_files(folder, {_FILE: DETECTIONS.dump_json(found)})).save(folder)
    return DETECTIONS.validate_json(Manifest.load(folder).read(folder, _FILE))


def evaluate_held_out(plan: Plan, model: Folder) -> Evaluation:
    """Evaluate a model on the split that is reported."""
    truth = [photo.instances for photo in plan.data.split(plan.held_out)]
    found = detections_on(plan, model, plan.held_out)
    return Evaluation(truth, found, ModelCard.load(model).thresholds)


def resample_held_out(
    plan: Plan, detectors: Detectors, display: Display
) -> dict[str, list[Resampled]]:
    """Score every seed of these detectors on the held-out photos, and on resamples of them."""
    scored = {}
    with display.board({_TITLE: _TITLE}) as board:
        for done, (name, jobs) in enumerate(detectors.items()):
            board.show(_TITLE, "scoring", done / len(detectors), f"{done}/{len(detectors)}")
            scored[name] = [resample(evaluate_held_out(plan, job.model)) for job in jobs]
        board.show(_TITLE, "done", 1)
    return scored
