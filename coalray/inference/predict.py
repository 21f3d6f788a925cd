"""Running a detector over a user's photos, or a video's frames."""

import json
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import TypeVar

from PIL import Image

from coalray.data import images
from coalray.data.detections import Detections
from coalray.data.drawing import with_detections
from coalray.data.formats import outputs
from coalray.data.formats.inventory import Inventory, take_inventory
from coalray.data.formats.problems import Findings, by_reason
from coalray.errors import UserError
from coalray.inference.detector import Detector
from coalray.store.folder import Folder

_UNFINISHED = json.dumps(outputs.UNFINISHED).encode()
T = TypeVar("T")
ShowProgress = Callable[[Sequence[T]], Iterable[T]]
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
    track: ShowProgress[str] = iter,
) -> tuple[list[int], dict[str, str]]:
    """Write an annotated picture for each photo, and then `predictions.json`.

    Returns the number of objects in each photo, and the reason for each that could not be read.
    """
    results = _Results(out, names)
    unread = {}
    for name in track(names):
        try:
            data = images.read(folder, name)
            photo = images.decode(data)
        except (images.BadPhotoError, FileNotFoundError) as error:
            unread[name] = str(error)
            continue
        # The detector decodes the bytes itself, so that its boxes are the same as the endpoint's.
        results.add(name, photo, detector.detect(data, confidence))
    return results.finish(), unread


def predict_frames(
    detector: Detector,
    frames: Iterable[tuple[str, Image.Image]],
    out: Folder,
    confidence: float | None = None,
) -> list[int]:
    """Write the same results as `predict` for a video's named frames, holding one at a time."""
    results = _Results(out)
    for name, picture in frames:
        results.add(name, picture, detector.detect(picture, confidence))
    return results.finish()


class _Results:
    """An output folder that is being filled."""

    def __init__(self, out: Folder, names: Sequence[str] = ()) -> None:
        """Claim the folder, and refuse it at once if a picture of `names` would replace a file."""
        claim(out, outputs.PREDICTIONS)
        self._out = out
        listed = {_picture_name(name) for name in json.loads(out.read(outputs.PREDICTIONS))}
        self._unlisted = set(out.files()) - listed
        for name in names:
            self._check_picture_is_ours(_picture_name(name))
        out.write(outputs.PREDICTIONS, _UNFINISHED)
        # A long film's replies are kept as text, which takes far less memory.
        self._replies: list[bytes] = []
        self._counts: list[int] = []

    def add(self, name: str, photo: Image.Image, found: Detections) -> None:
        self._check_picture_is_ours(_picture_name(name))
        annotated = with_detections(photo, found.predictions)
        self._out.write(_picture_name(name), images.encode_illustration(annotated))
        key, reply = json.dumps(name, ensure_ascii=False), found.model_dump_json()
        self._replies.append(f"{key}: {reply}".encode())
        self._counts.append(len(found.predictions))

    def finish(self) -> list[int]:
        if self._replies:
            self._out.write(outputs.PREDICTIONS, b"{%b}" % b", ".join(self._replies))
        return self._counts

    def _check_picture_is_ours(self, picture: str) -> None:
        """Refuse to write over a picture that someone has put among earlier results."""
        if picture not in self._unlisted:
            return
        with suppress(images.BadPhotoError):
            if images.is_illustration(images.peek(images.read(self._out, picture))):
                return
        raise UserError(
            f"{self._out} holds {picture}, which coalray did not draw. "
            "Give --out a new or empty folder."
        )


def _picture_name(photo: str) -> str:
    suffix = "" if photo.endswith(".jpg") else ".jpg"
    return f"{outputs.ANNOTATED}/{photo}{suffix}"


def take_photo_inventory(folder: Folder) -> Inventory:
    """Sort a folder's files into photos and others, of which none is taken for labels."""
    inventory = take_inventory(folder)
    others = inventory.stamps.keys() - inventory.photos
    inventory.findings.left_out |= dict.fromkeys(others, "not-a-photo")
    return inventory


def why_no_photos(findings: Findings) -> str:
    if findings.problems:
        return f"{findings.problems[0].file}: {findings.problems[0].message}"
    if findings.left_out:
        return f"It holds only {'; '.join(map(str, by_reason(findings.left_out)))}."
    return "Check the path."


def photos_in(folder: Folder) -> list[str]:
    """List a folder's photos. It is an error if there is none."""
    inventory = take_photo_inventory(folder)
    if not inventory.photos:
        raise UserError(f"There are no photos in {folder}. {why_no_photos(inventory.findings)}")
    return inventory.photos
