"""A labelling folder, to which each `coalray label` adds a round of frames in a new subfolder."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from coalray.data import images
from coalray.data.boxes import Box, area, bounds, iou
from coalray.data.detections import Detection
from coalray.data.formats import drafts
from coalray.data.formats.inventory import stem, take_inventory
from coalray.data.sample import Instance
from coalray.inference.card import ModelCard
from coalray.labelling import writing
from coalray.labelling.choosing import CandidateFrame, Held
from coalray.store.folder import Folder
from coalray.video.sources.film import ClipFrame, Film, FrameNames, Origin

_ROUND = re.compile(r"round-(\d+)(/|$)", re.IGNORECASE)
_UNSURE = 0.5
"""From this fraction of its class's threshold, a detection may be an object."""
_SAME_OBJECT_IOU = 0.5
_MIN_AREA = 4
"""A box of fewer pixels cannot be seen, or taken hold of, in a labelling tool."""


@dataclass(frozen=True)
class Round:
    name: str
    frames: list[writing.DraftLabels]


def held_in(out: Folder) -> Iterator[Held]:
    """Yield every photo that the folder already has, whether `label` put it there or not."""
    for name in take_inventory(out).photos:
        with suppress(images.BadPhotoError):
            data = images.read(out, name)
            draft = drafts.draft_in(data)
            yield Held(images.decode(data), draft.source if draft else None)


def write_round(
    film: Film, chosen: Sequence[CandidateFrame[Origin]], card: ModelCard | None, out: Folder
) -> Round:
    """Write each frame with its LabelMe draft, and then the files for CVAT."""
    taken = [int(match[1]) for match in map(_ROUND.match, out.files()) if match]
    name = f"round-{max(taken, default=0) + 1:02d}"
    folder = out / name
    candidates = {candidate.key: candidate for candidate in chosen}
    names = FrameNames(film)
    frames = []
    for frame in film.frames_at(candidates):
        origin, jpeg = frame.origin, _as_jpeg(frame)
        size = images.peek(jpeg).size
        objects, unsure = _proposals(candidates[origin].detections, card)
        draft = drafts.Draft(
            source=candidates[origin].pixels,
            boxes=[_as_fractions(item.box, size) for item in objects],
            unsure=[_as_fractions(box, size) for box in unsure],
        )
        labels = writing.DraftLabels(f"{names.take(origin)}.jpg", size, objects)
        folder.write(labels.photo, drafts.with_draft(jpeg, draft))
        folder.write(f"{stem(labels.photo)}.json", writing.labelme_file(labels))
        frames.append(labels)
    folder.write(drafts.CVAT_DRAFTS, writing.cvat_file(frames))
    folder.write(drafts.CVAT_LABELS, writing.cvat_labels_file(card.classes if card else []))
    return Round(name, frames)


def _as_jpeg(frame: ClipFrame) -> bytes:
    """Encode a frame, unless it is a photo that is an upright JPEG already."""
    if frame.encoded:
        photo = images.portable(frame.encoded)
        if images.peek(photo).format == "JPEG":
            return photo
    return images.encode(frame.picture)


def _proposals(
    detections: Sequence[Detection], card: ModelCard | None
) -> tuple[list[Instance], list[Box]]:
    """Return what the model reports at its own thresholds, and where else it suspects an object."""
    objects, unsure = [], []
    for found in detections:
        assert card is not None
        x0, y0, x1, y1 = (round(value, 2) for value in bounds(*found.polygons or [found.box]))
        box = x0, y0, x1, y1
        if area(box) < _MIN_AREA:
            continue
        if found.confidence >= card.thresholds[found.label]:
            objects.append(Instance(found.label, box, found.polygons))
        elif found.confidence >= _UNSURE * card.thresholds[found.label]:
            unsure.append(box)
    elsewhere = [box for box in unsure if all(iou(box, o.box) < _SAME_OBJECT_IOU for o in objects)]
    return objects, elsewhere


def _as_fractions(box: Box, size: images.Size) -> Box:
    x0, y0, x1, y1 = box
    width, height = size
    return round(x0 / width, 5), round(y0 / height, 5), round(x1 / width, 5), round(y1 / height, 5)
