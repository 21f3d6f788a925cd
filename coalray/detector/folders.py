"""A model run over a user's folder: predictions for any photos, scores for labelled ones."""

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import PurePosixPath
from typing import TypeVar

from coalray.data import images
from coalray.data.drawing import with_boxes
from coalray.data.listing import Listing
from coalray.data.photo import Photo
from coalray.data.sample import Split
from coalray.data.storage import Folder
from coalray.data.survey import Survey, class_key
from coalray.detector.detections import Detections
from coalray.detector.model import Detector
from coalray.detector.scoring import SCORING_CONFIDENCE, Evaluation, Scores
from coalray.errors import UserError

PREDICTIONS = "predictions.json"
T = TypeVar("T")
Track = Callable[[Sequence[T]], Iterable[T]]
"""Goes through a sequence, perhaps showing how far it is."""


def predict(
    detector: Detector,
    folder: Folder,
    names: Sequence[str],
    out: Folder,
    confidence: float | None = None,
    track: Track[str] = iter,
) -> tuple[dict[str, Detections], dict[str, str]]:
    """Write annotated pictures and `predictions.json`. Gives them, and why any photo was unread."""
    if out.files() and not out.has(PREDICTIONS):
        raise UserError(f"{out} already holds other files. Give a new or empty folder for --out.")
    if not out.has(PREDICTIONS):
        out.write(PREDICTIONS, b"{}")  # marks the folder as ours, should this be cut short
    found, unread = {}, {}
    for name in track(names):
        try:
            photo = images.decode(folder.read(name))
        except (images.BadPhotoError, FileNotFoundError) as error:
            unread[name] = str(error)
            continue
        found[name] = detector.detect(photo, confidence)
        boxes = [
            (item.box, item.class_id, f"{item.label} {item.confidence:.2f}")
            for item in reversed(found[name].predictions)
        ]
        picture = name if PurePosixPath(name).suffix == ".jpg" else f"{name}.jpg"
        (out / "annotated").write(picture, images.encode(with_boxes(photo, boxes)))
    replies = {name: detections.model_dump() for name, detections in found.items()}
    out.write(PREDICTIONS, json.dumps(replies, ensure_ascii=False).encode())
    return found, unread


def photos_in(folder: Folder) -> list[str]:
    if not (names := Listing(folder).photos):
        raise UserError(f"There are no photos in {folder}. Check the path.")
    return names


def photos_to_score(
    data: Survey, detector: Detector, split: Split | None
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
    detector: Detector, data: Survey, photos: Sequence[Photo], track: Track[Photo] = iter
) -> Scores:
    ours = {class_key(name): name for name in detector.card.classes}
    truth = [
        [replace(item, label=ours.get(class_key(item.label), item.label)) for item in p.instances]
        for p in photos
    ]
    found = [detector.detect(data.read(photo), SCORING_CONFIDENCE) for photo in track(photos)]
    return Evaluation(truth, found, detector.card.classes).scores()
