"""A model scored on a user's labelled folder."""

from collections.abc import Sequence
from dataclasses import replace

from coalray.data.index import DatasetIndex
from coalray.data.photo import Photo
from coalray.data.sample import Split, class_key
from coalray.errors import UserError
from coalray.evaluation.coco import SCORING_CONFIDENCE, Evaluation
from coalray.inference.detector import Detector
from coalray.inference.predict import Track


def photos_to_score(
    data: DatasetIndex, detector: Detector, split: Split | None
) -> tuple[list[Photo], str]:
    """The photos that give a fair score, and what to call them."""
    if not data.boxed:
        raise UserError(f"{data.folder} has no boxes to score against.")
    if split and split not in data.given_splits:
        raise UserError(f"{data.folder} names no {split} split. Leave out --split.")
    if split:
        return data.split(split), f"the {split} split"
    seen = set(detector.card.seen_photos)
    held_out: Split | None = "test" if "test" in data.given_splits else None
    photos = [
        p for p in (data.split(held_out) if held_out else data.photos) if p.pixels not in seen
    ]
    if not photos:
        raise UserError(
            f"The model was trained or chosen on every photo to score in {data.folder}. Give new "
            "photos, or name a split with --split to score it all the same."
        )
    return photos, "the test split" if held_out else "those new to the model"


def evaluate(
    detector: Detector, data: DatasetIndex, photos: Sequence[Photo], track: Track[Photo] = iter
) -> Evaluation:
    ours = {class_key(name): name for name in detector.card.classes}
    truth = [
        [replace(item, label=ours.get(class_key(item.label), item.label)) for item in p.instances]
        for p in photos
    ]
    found = [detector.detect(data.read(photo), SCORING_CONFIDENCE) for photo in track(photos)]
    return Evaluation(truth, found, detector.card.thresholds)
