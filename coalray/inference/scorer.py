"""Scoring a model on a user's labelled folder."""

from collections.abc import Sequence
from dataclasses import replace

from coalray.data.index import DatasetIndex
from coalray.data.photo import Photo
from coalray.data.sample import Instance, Split, class_key
from coalray.errors import UserError
from coalray.evaluation.coco import SCORING_CONFIDENCE, Evaluation
from coalray.evaluation.comparison import ModelComparison, Predictions, compare_models
from coalray.inference.card import ModelCard
from coalray.inference.detector import Detector
from coalray.inference.predict import ShowProgress


def photos_to_score(
    data: DatasetIndex, cards: Sequence[ModelCard], split: Split | None
) -> tuple[list[Photo], str]:
    """Choose the photos to score, and return them with a phrase that describes them.

    Unless a split is named, photos that any of the models was trained or chosen on are left out.
    """
    if any(photo.category for photo in data.photos):
        raise UserError(f"{data.folder} has no boxes to score against.")
    if split and split not in data.given_splits:
        raise UserError(f"{data.folder} names no {split} split. Leave out --split.")
    if split:
        return data.split(split), f"the {split} split"
    seen = {pixels for card in cards for pixels in card.seen_photos or ()}
    if "test" not in data.given_splits and any(card.seen_photos is None for card in cards):
        raise UserError(
            "The model does not record which photos it has seen, so new ones cannot be told from "
            "those. Give the run's folder, or data that names a test split."
        )
    if "test" in data.given_splits:
        candidates, description = data.split("test"), "the test split"
    else:
        candidates = [photo for photo in data.photos if not photo.model_labelled]
        description = "those new to the model"
        if not candidates:
            raise UserError(
                f"Every photo in {data.folder} is model-labelled, so none can score a model. "
                "Check their boxes first."
            )
        if len(cards) > 1:
            description = "those new to both models"
        if len(candidates) < len(data.photos):
            description += ", and not model-labelled"
    photos = [photo for photo in candidates if photo.pixels not in seen]
    if not photos:
        raise UserError(
            f"The model was trained or chosen on every photo to score in {data.folder}. Give new "
            "photos, or name a split with --split to score it all the same."
        )
    return photos, description


def evaluate(
    detector: Detector,
    data: DatasetIndex,
    photos: Sequence[Photo],
    track: ShowProgress[Photo] = iter,
) -> Evaluation:
    """Run the detector on the photos, and match its detections to their labels."""
    model_names = {class_key(name): name for name in detector.card.classes}

    def in_model_spelling(item: Instance) -> Instance:
        return replace(item, label=model_names.get(class_key(item.label), item.label))

    truth = [[in_model_spelling(item) for item in photo.instances] for photo in photos]
    found = [detector.detect(data.read(photo), SCORING_CONFIDENCE) for photo in track(photos)]
    return Evaluation(truth, found, detector.card.thresholds)


def compare(
    detector: Detector,
    other: Detector,
    data: DatasetIndex,
    photos: Sequence[Photo],
    track: ShowProgress[Photo] = iter,
) -> ModelComparison:
    """Run both detectors on the photos, and compare the first with the other."""
    if not any(photo.objects for photo in photos):
        raise UserError(f"None of the {len(photos)} photos to score holds an object.")
    ours, theirs = [], []
    for photo in track(photos):
        image = data.read(photo)
        ours.append(detector.detect(image, SCORING_CONFIDENCE))
        theirs.append(other.detect(image, SCORING_CONFIDENCE))
    return compare_models(
        [photo.instances for photo in photos],
        Predictions(detector.card.classes, ours),
        Predictions(other.card.classes, theirs),
    )
