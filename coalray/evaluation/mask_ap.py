"""Choosing what mask AP is measured on, since a dataset may outline only some of its objects."""

from collections.abc import Sequence

from coalray.data.detections import Detections
from coalray.data.sample import Instance
from coalray.evaluation.cocoeval import CocoResults
from coalray.evaluation.confusion import matches


def mask_results(
    truth: Sequence[Sequence[Instance]], found: Sequence[Detections], classes: Sequence[str]
) -> CocoResults | None:
    """Run COCO's `segm` evaluation, if both the detections and some objects have outlines."""
    draws_outlines = any(item.points is not None for one in found for item in one.predictions)
    has_outlines = any(item.polygons and not item.ignored for items in truth for item in items)
    if not (draws_outlines and has_outlines):
        return None
    photos = [_outlined_part(*photo, classes) for photo in zip(truth, found, strict=True)]
    outlined_truth, outlined_found = zip(*photos, strict=True)
    return CocoResults(outlined_truth, outlined_found, classes, "segm")


def _outlined_part(
    instances: Sequence[Instance], detections: Detections, classes: Sequence[str]
) -> tuple[Sequence[Instance], Detections]:
    """Leave out each object that has only a box, along with the detection that finds it.

    A photo whose objects all have only boxes is emptied. Its false alarms would otherwise be set
    against the hits of the outlined photos alone.
    """
    objects = [item for item in instances if not item.ignored]
    if all(item.polygons for item in objects):
        return instances, detections
    if not any(item.polygons for item in objects):
        return [], Detections(image=detections.image, predictions=[])
    hits_on_boxes = {
        id(match.prediction)
        for match in matches([instances], [detections], dict.fromkeys(classes, 0))
        if match.right and match.truth and not match.truth.polygons
    }
    kept = [item for item in detections.predictions if id(item) not in hits_on_boxes]
    outlined = [item for item in instances if item.polygons or item.ignored]
    return outlined, Detections(image=detections.image, predictions=kept)
