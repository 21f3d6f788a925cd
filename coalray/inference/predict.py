"""A model run over a user's folder of photos."""

import json
from collections.abc import Callable, Iterable, Sequence
from pathlib import PurePosixPath
from typing import TypeVar

from PIL import Image

from coalray.data import images
from coalray.data.detections import Detection, Detections
from coalray.data.drawing import caption, with_boxes
from coalray.data.formats.listing import Listing
from coalray.errors import UserError
from coalray.inference.detector import Detector
from coalray.store.folder import Folder

PREDICTIONS = "predictions.json"
T = TypeVar("T")
Track = Callable[[Sequence[T]], Iterable[T]]
"""Goes through a sequence, perhaps showing how far it is."""


def claim(out: Folder, index: str) -> None:
    """Results go only into a folder that is empty, or that holds this command's `index` file."""
    if not out.has(index):
        if out.files():
            raise UserError(f"{out} already holds other files. Give --out a new or empty folder.")
        out.write(index, b"{}")  # marks the folder as ours, should this be cut short


def predict(
    detector: Detector,
    folder: Folder,
    names: Sequence[str],
    out: Folder,
    confidence: float | None = None,
    track: Track[str] = iter,
) -> tuple[dict[str, Detections], dict[str, str]]:
    """Write annotated pictures and `predictions.json`. Gives them, and why any photo was unread."""
    claim(out, PREDICTIONS)
    found, unread = {}, {}
    for name in track(names):
        try:
            photo = images.decode(data := images.read(folder, name))
        except (images.BadPhotoError, FileNotFoundError) as error:
            unread[name] = str(error)
            continue
        found[name] = detector.detect(data, confidence)  # as the endpoint gets it
        picture = name if PurePosixPath(name).suffix == ".jpg" else f"{name}.jpg"
        (out / "annotated").write(
            picture, images.encode(with_detections(photo, found[name].predictions))
        )
    replies = {name: detections.model_dump() for name, detections in found.items()}
    out.write(PREDICTIONS, json.dumps(replies, ensure_ascii=False).encode())
    return found, unread


def with_detections(photo: Image.Image, found: Sequence[Detection]) -> Image.Image:
    boxes = [
        (i.box, i.class_id, f"{caption(i.label, i.class_id)} {i.confidence:.2f}") for i in found
    ]
    return with_boxes(photo, reversed(boxes))


def photos_in(folder: Folder) -> list[str]:
    if not (names := Listing(folder).photos):
        raise UserError(f"There are no photos in {folder}. Check the path.")
    return names
