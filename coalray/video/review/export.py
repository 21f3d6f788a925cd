"""Writes the judged alarms as a COCO dataset, from which a run continues its model.

An operator confirms a box but does not draw it, and vouches for nothing else in the frame. So every
frame is model-labelled and for training only, and the model's other boxes become ignored regions.
"""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from pydantic import ValidationError

from coalray.data.boxes import area, intersection, iou
from coalray.data.detections import Detection, Detections
from coalray.data.formats.drafts import IGNORE
from coalray.data.formats.writing import coco_annotation
from coalray.data.images import BadPhotoError, peek
from coalray.data.sample import Instance
from coalray.data.splits.sequences import frame_name
from coalray.errors import UserError
from coalray.store.fingerprints import checksum
from coalray.store.folder import Folder, safe_name
from coalray.video.events import Event
from coalray.video.history.verdicts import Alarm, Selection, Verdicts

LABELS = "annotations/instances_train.json"
_IMAGES = "images/train"
SAME_OBJECT = 0.5
"""Two boxes with this IoU show the same thing."""
_SAME_BOX = 0.9
"""The detection that raised an alarm has this IoU with the alarm's box, which is rounded."""
_PART = 0.7
"""A box with this fraction of its area inside another box of its class shows a part of that."""
_MIN_AREA = 1
"""A label that covers less than a pixel would make its whole photo unusable."""


@dataclass
class Exported:
    frames: int = 0
    clear_frames: int = 0
    """How many frames hold neither an object nor an ignored region."""
    false_alarms: int = 0
    objects: Counter[str] = field(default_factory=Counter)
    ignored_regions: int = 0
    left_out: int = 0
    """How many judged alarms have no frame that can be read."""


@dataclass
class _Frame:
    name: str
    size: tuple[int, int]
    alarms: list[Alarm] = field(default_factory=list)
    """Those that were judged, in the order of their verdicts."""
    detections: list[Detection] = field(default_factory=list)


def export_verdicts(verdicts: Verdicts, out: Folder) -> Exported:
    if out.files():
        raise UserError(f"{out} already holds files. Give --export a new or empty folder.")
    judged = verdicts.judged(Selection())
    if not judged:
        raise UserError("No alarm has been judged yet. Run `coalray review` without --export.")
    frames = _write_frames(verdicts, judged, out)
    if not frames:
        raise UserError(f"None of the {len(judged)} judged alarms has a frame to export.")
    instances = [_instances(frame) for frame in frames]
    # Without this file the folder is no dataset, so an unfinished export is never trained on.
    out.write(LABELS, json.dumps(_coco(frames, instances)).encode())

    exported = [alarm for frame in frames for alarm in frame.alarms]
    everything = [instance for of_frame in instances for instance in of_frame]
    return Exported(
        frames=len(frames),
        clear_frames=sum(not of_frame for of_frame in instances),
        false_alarms=sum(_true_class(alarm) is None for alarm in exported),
        objects=Counter(instance.label for instance in everything if not instance.ignored),
        ignored_regions=sum(instance.ignored for instance in everything),
        left_out=len(judged) - len(exported),
    )


def _write_frames(verdicts: Verdicts, judged: Sequence[Alarm], out: Folder) -> list[_Frame]:
    """Write each frame once, though every alarm that was raised in it has its own copy."""
    frames: dict[str, _Frame] = {}
    taken_names = set()
    for alarm in judged:
        evidence = verdicts.frame(alarm)
        if not evidence:
            continue
        try:
            size = peek(evidence.jpeg).size
            found = Detections.model_validate_json(evidence.boxes)
        except (BadPhotoError, ValidationError):
            continue
        key = checksum(evidence.jpeg)
        if key not in frames:
            clip = alarm.event.clip or safe_name(alarm.event.camera or "")
            name = _name(alarm.event, clip)
            if name.casefold() in taken_names:  # Two folders of frames were watched under one name.
                name = _name(alarm.event, f"{alarm.number}-{clip}")
            taken_names.add(name.casefold())
            frames[key] = _Frame(name, size)
            out.write(f"{_IMAGES}/{name}", evidence.jpeg)
        frame = frames[key]
        frame.alarms.append(alarm)
        frame.detections += [item for item in found.predictions if item not in frame.detections]
    return sorted(frames.values(), key=lambda frame: frame.name)


def _name(alarm: Event, clip: str) -> str:
    """Name a frame by its time, by which splits recognise the frames of one film."""
    if alarm.clock is None:
        return frame_name(clip, alarm.time)
    clock = datetime.fromisoformat(alarm.clock)
    midnight = clock.replace(hour=0, minute=0, second=0)
    return frame_name(f"{clip}_{clock:%Y-%m-%d}", alarm.time - midnight.timestamp())


def _instances(frame: _Frame) -> list[Instance]:
    """Make an object of each confirmed box, and an ignored region of each that nobody judged."""
    alarms: list[Alarm] = []
    for alarm in reversed(frame.alarms):
        if not any(_supersedes(later, alarm) for later in alarms):
            alarms.append(alarm)

    instances = []
    for alarm in alarms:
        label, box = _true_class(alarm), alarm.box
        if label:
            outlines = (d.polygons for d in frame.detections if iou(d.box, box) >= _SAME_BOX)
            instances.append(Instance(label, box, next(outlines, ())))
    for detection in frame.detections:
        if not any(_verdict_covers(alarm, detection) for alarm in alarms):
            region = intersection(detection.box, (0, 0, *frame.size))
            instances.append(Instance(IGNORE, region, ignored=True))
    return [instance for instance in instances if area(instance.box) >= _MIN_AREA]


def _supersedes(later: Alarm, alarm: Alarm) -> bool:
    """A recording that is watched twice raises its alarms twice, and the later verdict counts.

    But that an alarm of one class is false does not deny an object of another class in its place.
    """
    is_about_it = _true_class(later) is not None or later.event.label == alarm.event.label
    return is_about_it and iou(alarm.box, later.box) >= SAME_OBJECT


def _verdict_covers(alarm: Alarm, detection: Detection) -> bool:
    if iou(alarm.box, detection.box) >= SAME_OBJECT:
        return True
    # If the parts of a false alarm were ignored, the model would go on finding them.
    is_inside = area(intersection(alarm.box, detection.box)) >= _PART * area(detection.box)
    return _true_class(alarm) is None and detection.label == alarm.event.label and is_inside


def _true_class(alarm: Alarm) -> str | None:
    assert alarm.verdict
    return alarm.verdict.label


def _coco(frames: Sequence[_Frame], instances: Sequence[Sequence[Instance]]) -> dict[str, Any]:
    classes = sorted({instance.label for of_frame in instances for instance in of_frame})
    images: list[dict[str, Any]] = []
    annotations: list[dict[str, Any]] = []
    for image_id, (frame, of_frame) in enumerate(zip(frames, instances, strict=True), start=1):
        images.append(
            {
                "id": image_id,
                "file_name": frame.name,
                "width": frame.size[0],
                "height": frame.size[1],
                "model_labelled": True,
                "alarms": [alarm.event.id for alarm in frame.alarms],
            }
        )
        for instance in of_frame:
            ids = {"id": len(annotations) + 1, "image_id": image_id}
            annotations.append(ids | coco_annotation(instance, classes))
    return {
        "info": {"description": "Alarms that operators have judged. The boxes are model-labelled."},
        "categories": [{"id": number, "name": name} for number, name in enumerate(classes, 1)],
        "images": images,
        "annotations": annotations,
    }
