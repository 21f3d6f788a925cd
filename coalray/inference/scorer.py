"""Scoring a model on a user's labelled folder."""

from collections.abc import Sequence
from dataclasses import replace

from coalray.data.index import DatasetIndex
from coalray.data.photo import Photo
from coalray.data.sample import Instance, Split, class_key
from coalray.errors import UserError
from coalray.evaluation.coco import SCORING_CONFIDENCE, Evaluation
from coalray.inference.detector import Detector
from coalray.inference.predict import Track


def photos_to_score(
    data: DatasetIndex, detector: Detector, split: Split | None
) -> tuple[list[Photo], str]:
    """Choose the photos to score, and return them with a phrase that describes them.

    Unless a split is named, photos that the model was trained or chosen on are left out.
    """
    if not data.boxed:
        raise UserError(f"{data.folder} has no boxes to score against.")
    if split and split not in data.given_splits:
        raise UserError(f"{data.folder} names no {split} split. Leave out --split.")
    if split:
        return data.split(split), f"the {split} split"
    seen = set(detector.card.seen_photos)
    if "test" in data.given_splits:
        candidates, description = data.split("test"), "the test split"
    else:
        candidates, description = data.photos, "those new to the model"
    photos = [photo for photo in candidates if photo.pixels not in seen]
    if not photos:
        raise UserError(
            f"The model was trained or chosen on every photo to score in {data.folder}. Give new "
            "photos, or name a split with --split to score it all the same."
        )
    return photos, description


def evaluate(
    detector: Detector, data: DatasetIndex, photos: Sequence[Photo], track: Track[Photo] = iter
) -> Evaluation:
    """Run the detector on the photos, and match its detections to their labels."""
    model_names = {class_key(name): name for name in detector.card.classes}

    def in_model_spelling(item: Instance) -> Instance:
        return replace(item, label=model_names.get(class_key(item.label), item.label))

    truth = [[in_model_spelling(item) for item in photo.instances] for photo in photos]
    found = [detector.detect(data.read(photo), SCORING_CONFIDENCE) for photo in track(photos)]
    return Evaluation(truth, found, detector.card.thresholds)
