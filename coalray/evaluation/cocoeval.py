"""Running pycocotools on coalray's types, and reading its results as named arrays."""

import contextlib
import io
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from coalray.data.boxes import Box, area
from coalray.data.detections import MAX_DETECTIONS, Detections, ImageSize
from coalray.data.sample import Instance
from coalray.evaluation.scores import SIZES

RECALLS = np.linspace(0, 1, 101)
"""The recalls at which COCO reads the precision."""
_AREA_RANGES = [(0, 1), *SIZES.values()]
_COCO_MAX_DETECTIONS = 100
"""COCO counts this many detections of a class in a photo, which is too few for a crowded belt."""
_CROWDED_OBJECTS = 50
"""If a photo has more objects than this, all of the `MAX_DETECTIONS` are counted."""

_Annotation = dict[str, Any]


class PhotoResult(NamedTuple):
    """How the D detections of one class in one photo fared, at each of COCO's ten IoU thresholds.

    A detection in an ignored region is neither a true nor a false positive.
    """

    photo: int
    objects: int
    confidences: NDArray[np.float64]
    """(D,), in descending order."""
    true_positives: NDArray[np.bool_]
    """(10, D). The first row is for an IoU of 0.5."""
    false_positives: NDArray[np.bool_]


class CocoResults:
    """COCO's evaluation of detections, with areas measured as fractions of the photo."""

    def __init__(
        self,
        truth: Sequence[Sequence[Instance]],
        found: Sequence[Detections],
        classes: Sequence[str],
    ) -> None:
        self._photos = len(truth)
        self._classes = classes
        labelled, detected = [], []
        for photo, (instances, detections) in enumerate(zip(truth, found, strict=True)):
            for item in instances:
                annotation = self._annotation(photo, detections.image, item.label, item.box)
                labelled.append(annotation | {"iscrowd": int(item.ignored)})
            for detection in detections.predictions:
                annotation = self._annotation(
                    photo, detections.image, detection.label, detection.box
                )
                detected.append(annotation | {"score": detection.confidence})
        objects = [annotation for annotation in labelled if not annotation["iscrowd"]]
        self.object_areas: list[float] = [annotation["area"] for annotation in objects]

        crowded = any(len(instances) > _CROWDED_OBJECTS for instances in truth)
        with contextlib.redirect_stdout(io.StringIO()):  # pycocotools prints its progress.
            self._coco = COCOeval(self._dataset(labelled), self._dataset(detected), "bbox")
            self._coco.params.areaRng = [list(limits) for limits in _AREA_RANGES]
            self._coco.params.maxDets = [MAX_DETECTIONS if crowded else _COCO_MAX_DETECTIONS]
            self._coco.evaluate()
            self._coco.accumulate()

    @property
    def precision(self) -> NDArray[np.float64]:
        """The precision by IoU threshold, recall, class and size, or -1 where there is no object.

        Size 0 is all objects, and those of `SIZES` follow.
        """
        return np.asarray(self._coco.eval["precision"][..., 0])

    @cached_property
    def by_class(self) -> dict[str, list[PhotoResult]]:
        """For each class, the result of every photo that has an object or a detection of it."""
        results = {}
        for index, name in enumerate(self._classes):
            # pycocotools lists its results by class, then by size, then by photo.
            start = index * len(_AREA_RANGES) * self._photos
            all_sizes = self._coco.evalImgs[start : start + self._photos]
            results[name] = [_photo_result(result) for result in all_sizes if result]
        return results

    def _annotation(self, photo: int, size: ImageSize, label: str, box: Box) -> _Annotation:
        x0, y0, x1, y1 = box
        return {
            "image_id": photo,
            "category_id": self._classes.index(label),
            "bbox": [x0, y0, x1 - x0, y1 - y0],
            "area": min(1, area(box) / (size.width * size.height)),
        }

    def _dataset(self, annotations: list[_Annotation]) -> COCO:
        numbered = enumerate(annotations, start=1)  # pycocotools takes an id of 0 for no match.
        coco = COCO()
        coco.dataset = {
            "images": [{"id": photo} for photo in range(self._photos)],
            "categories": [{"id": index} for index in range(len(self._classes))],
            "annotations": [annotation | {"id": number} for number, annotation in numbered],
        }
        coco.createIndex()
        return coco


def _photo_result(result: dict[str, Any]) -> PhotoResult:
    matched = result["dtMatches"] > 0
    counted = result["dtIgnore"] == 0
    return PhotoResult(
        photo=result["image_id"],
        objects=int(np.count_nonzero(result["gtIgnore"] == 0)),
        confidences=np.array(result["dtScores"]),
        true_positives=counted & matched,
        false_positives=counted & ~matched,
    )
