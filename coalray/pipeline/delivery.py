"""Choosing between the detectors on validation, scoring the winner on test, and `RUN/model`."""

from collections.abc import Callable
from typing import ClassVar

from coalray.data.manifest import Document, damage
from coalray.detector.card import ModelCard
from coalray.detector.job import DetectorJob
from coalray.detector.model import Detector
from coalray.detector.scores import Scores
from coalray.detector.scoring import SCORING_CONFIDENCE, Difference, Evaluation, difference
from coalray.pipeline.plan import Arm, Plan


class Metrics(Document):
    FILE: ClassVar[str] = "metrics.json"

    inputs: list[str]
    """The dataset and the detectors that these figures are of."""
    delivered: Arm
    val: dict[Arm, Scores]
    synthetic_gain: Difference | None
    """On validation, of `gan` over `real`."""
    test: Scores | None
    """Of the delivered model alone."""


def _inputs(plan: Plan, detectors: dict[Arm, DetectorJob]) -> list[str]:
    return [plan.within(f) for f in (plan.dataset.folder, *(d.folder for d in detectors.values()))]


def delivered(
    plan: Plan, detectors: dict[Arm, DetectorJob], say: Callable[[str], None]
) -> Metrics | None:
    """The metrics, if `RUN/model` already holds the winner of these detectors."""
    metrics = Metrics.find(plan.out)
    if not metrics or metrics.inputs != _inputs(plan, detectors):
        return None
    if finding := damage(plan.out / "model", kind=ModelCard):
        say(f"{finding}. It is made again.")
        return None
    card, winner = ModelCard.find(plan.out / "model"), detectors[metrics.delivered]
    return metrics if card and card.files == ModelCard.load(winner.model).files else None


def deliver(plan: Plan, detectors: dict[Arm, DetectorJob]) -> Metrics:
    val = {arm: ModelCard.load(job.model).scores["val"] for arm, job in detectors.items()}
    gain = None
    if len(val) > 1:
        gain = difference(detectors["gan"].validation(), detectors["real"].validation())
    arm = max(val, key=lambda name: val[name].ap or 0)
    source, target = detectors[arm].model, plan.out / "model"
    card = ModelCard.load(source)
    if photos := plan.data.split("test"):
        detector = Detector.load(source)
        found = [detector.detect(s.image, SCORING_CONFIDENCE) for s in plan.dataset.samples("test")]
        truth = [photo.instances for photo in photos]
        card.scores["test"] = Evaluation(truth, found, card.thresholds).scores()
    card.seen_photos = [photo.pixels for photo in plan.data.photos if photo.split != "test"]
    card.copy_model(source, target)
    metrics = Metrics(
        inputs=_inputs(plan, detectors),
        delivered=arm,
        val=val,
        synthetic_gain=gain,
        test=card.scores.get("test"),
    )
    metrics.save(plan.out)
    return metrics
