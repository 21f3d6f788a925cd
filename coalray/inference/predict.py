"""Running a detector over a user's folder of photos."""

import json
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import TypeVar

from coalray.data import images
from coalray.data.detections import Detections
from coalray.data.drawing import with_detections
from coalray.data.formats import outputs
from coalray.data.formats.inventory import Inventory, take_inventory
from coalray.data.formats.problems import by_reason
from coalray.errors import UserError
from coalray.inference.detector import Detector
from coalray.store.folder import Folder

_UNFINISHED = json.dumps(outputs.UNFINISHED).encode()
T = TypeVar("T")
Track = Callable[[Sequence[T]], Iterable[T]]
"""A function that iterates over a sequence, and may show a progress bar meanwhile."""


def claim(out: Folder, index: str) -> None:
    """Reserve an output folder, which must be empty or hold coalray's own `index` file."""
    if outputs.is_our_result(out, index):
        return
    if out.files():
        raise UserError(f"{out} already holds other files. Give --out a new or empty folder.")
    # The placeholder lets the command use this folder again if it is interrupted.
    out.write(index, _UNFINISHED)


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
    claim(out, outputs.PREDICTIONS)
    _check_pictures_are_ours(out, names)
    out.write(outputs.PREDICTIONS, _UNFINISHED)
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
        out.write(_picture_name(name), images.encode_illustration(annotated))
    replies = {name: detections.model_dump() for name, detections in found.items()}
    if replies:
        out.write(outputs.PREDICTIONS, json.dumps(replies, ensure_ascii=False).encode())
    return found, unread


def _picture_name(photo: str) -> str:
    suffix = "" if photo.endswith(".jpg") else ".jpg"
    return f"{outputs.ANNOTATED}/{photo}{suffix}"


def _check_pictures_are_ours(out: Folder, names: Sequence[str]) -> None:
    """Refuse to write over a picture that someone has put among earlier results."""
    listed = {_picture_name(name) for name in json.loads(out.read(outputs.PREDICTIONS))}
    for picture in sorted({*map(_picture_name, names)} & {*out.files()} - listed):
        with suppress(images.BadPhotoError):
            if images.is_illustration(images.peek(images.read(out, picture))):
                continue
        raise UserError(
            f"{out} holds {picture}, which coalray did not draw. Give --out a new or empty folder."
        )


def find_photos(folder: Folder) -> Inventory:
    """Sort a folder's files into photos and others. It is an error if there is no photo."""
    inventory = take_inventory(folder)
    findings = inventory.findings
    photos = set(inventory.photos)
    findings.left_out |= {file: "not-a-photo" for file in inventory.stamps if file not in photos}
    if not photos:
        advice = "Check the path."
        if findings.problems:
            advice = f"{findings.problems[0].file}: {findings.problems[0].message}"
        elif findings.left_out:
            advice = f"It holds only {'; '.join(map(str, by_reason(findings.left_out)))}."
        raise UserError(f"There are no photos in {folder}. {advice}")
    return inventory


def photos_in(folder: Folder) -> list[str]:
    return find_photos(folder).photos
