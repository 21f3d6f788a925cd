"""Running a detector over a user's folder of photos."""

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
"""A function that iterates over a sequence, and may show a progress bar meanwhile."""


def claim(out: Folder, index: str) -> None:
    """Reserve an output folder, which must be empty or hold this command's `index` file."""
    if out.has(index):
        return
    if out.files():
        raise UserError(f"{out} already holds other files. Give --out a new or empty folder.")
    # The placeholder lets the command use this folder again if it is interrupted.
    out.write(index, b"{}")


def predict(
    detector: Detector,
    folder: Folder,
    names: Sequence[str],
    out: Folder,
    confidence: float | None = None,
    track: Track[str] = iter,
) -> tuple[dict[str, Detections], dict[str, str]]:
    """Write an annotated picture for each photo, and then `predictions.json`.

    Returns each photo's detections, and the reason for each photo that could not be read.
    """
    claim(out, PREDICTIONS)
    found, unread = {}, {}
    for name in track(names):
        try:
            data = images.read(folder, name)
            photo = images.decode(data)
        except (images.BadPhotoError, FileNotFoundError) as error:
            unread[name] = str(error)
            continue
        # The detector decodes the bytes itself, so that its boxes are the same as the endpoint's.
        found[name] = detector.detect(data, confidence)
        annotated = with_detections(photo, found[name].predictions)
        jpeg_name = name if PurePosixPath(name).suffix == ".jpg" else f"{name}.jpg"
        (out / "annotated").write(jpeg_name, images.encode(annotated))
    replies = {name: detections.model_dump() for name, detections in found.items()}
    out.write(PREDICTIONS, json.dumps(replies, ensure_ascii=False).encode())
    return found, unread


def with_detections(photo: Image.Image, found: Sequence[Detection]) -> Image.Image:
    """Return a copy of the photo with the detections drawn on it, the first one on top."""
    boxes = []
    for detection in found:
        text = f"{caption(detection.label, detection.class_id)} {detection.confidence:.2f}"
        boxes.append((detection.box, detection.class_id, text))
    return with_boxes(photo, reversed(boxes))


def photos_in(folder: Folder) -> list[str]:
    names = Listing(folder).photos
    if not names:
        raise UserError(f"There are no photos in {folder}. Check the path.")
    return names
