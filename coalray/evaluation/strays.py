"""Stray boxes, which lie on no labelled object and so would stop the belt for nothing."""

import math
from collections.abc import Mapping, Sequence

from coalray.data.boxes import Box, area, intersection, iou
from coalray.data.detections import Detection, Detections
from coalray.data.sample import Instance
from coalray.evaluation.scores import STRAY_RECALL, StrayBoxes, StrayRates

STRAY_FRACTION = 0.1
_FOUND_IOU = 0.3
"""A box of any class that overlaps an object by this much would stop the belt for it."""


def is_stray(box: Box, instances: Sequence[Instance]) -> bool:
    """Tell whether under a tenth of the box's area lies on any one object or ignored region."""
    overlap = max((area(intersection(box, item.box)) for item in instances), default=0)
    return not overlap or overlap < STRAY_FRACTION * area(box)


def stray_boxes(
    truth: Sequence[Sequence[Instance]],
    found: Sequence[Detections],
    thresholds: Mapping[str, float],
) -> StrayBoxes:
    """Count the photos with a stray box, at `STRAY_RECALL` and at the model's own thresholds."""
    strays, confidences, objects = [], [], 0
    for instances, detections in zip(truth, found, strict=True):
        strays.append([item for item in detections.predictions if is_stray(item.box, instances)])
        confidences += _confidences_of_found_objects(instances, detections.predictions)
        objects += sum(not item.ignored for item in instances)
    clear = [not instances for instances in truth]

    threshold, at_90_found = None, None
    needed = math.ceil(STRAY_RECALL * objects)
    if 0 < needed <= len(confidences):
        threshold = sorted(confidences, reverse=True)[needed - 1]
        at_90_found = _rates(strays, clear, dict.fromkeys(thresholds, threshold))
    return StrayBoxes(
        clear_photos=sum(clear),
        highest_recall=_rate(len(confidences), objects),
        threshold=threshold,
        at_90_found=at_90_found,
        at_own_thresholds=_rates(strays, clear, thresholds),
    )


def _confidences_of_found_objects(
    instances: Sequence[Instance], detections: Sequence[Detection]
) -> list[float]:
    """Return the highest confidence that each object got, leaving out those that got no box."""
    boxes = [(detection.box, detection.confidence) for detection in detections]
    highest = []
    for item in instances:
        on_it = [confidence for box, confidence in boxes if iou(box, item.box) >= _FOUND_IOU]
        if on_it and not item.ignored:
            highest.append(max(on_it))
    return highest


def _rates(
    strays: Sequence[Sequence[Detection]], clear: Sequence[bool], thresholds: Mapping[str, float]
) -> StrayRates:
    fires = [any(item.confidence >= thresholds[item.label] for item in items) for items in strays]
    clear_fires = [fired for fired, is_clear in zip(fires, clear, strict=True) if is_clear]
    return StrayRates(
        photos=sum(fires),
        photo_rate=_rate(sum(fires), len(fires)),
        clear_photos=sum(clear_fires),
        clear_photo_rate=_rate(sum(clear_fires), len(clear_fires)),
    )


def _rate(count: int, total: int) -> float | None:
    return round(count / total, 4) if total else None
