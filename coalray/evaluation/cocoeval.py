"""Running pycocotools on coalray's types, and reading its results as named arrays."""

import contextlib
import io
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from coalray.data.boxes import Box, area, corners
from coalray.data.detections import MAX_DETECTIONS, Detections, ImageSize
from coalray.data.formats.drafts import IGNORE
from coalray.data.masks import pixels_inside, run_lengths
from coalray.data.sample import Instance
from coalray.evaluation.scores import AveragePrecision, ObjectSize

RECALLS = np.linspace(0, 1, 101)
"""The recalls at which COCO reads the precision."""
_ANY_AREA = 0, np.inf
_COCO_MAX_DETECTIONS = 100
"""COCO counts this many detections of a class in a photo, which is too few for a crowded belt."""
_CROWDED_OBJECTS = 50
"""If a photo has more objects than this, all of the `MAX_DETECTIONS` are counted."""

_Annotation = dict[str, Any]
AreaUnit = Literal["pixels", "fraction"]
"""COCO counts the pixels of an object's mask, and TMRC-SSD its box's fraction of the photo."""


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
    """COCO's evaluation of detections, by the overlap of their boxes or of their masks."""

    def __init__(
        self,
        truth: Sequence[Sequence[Instance]],
        found: Sequence[Detections],
        classes: Sequence[str],
        iou_type: Literal["bbox", "segm"] = "bbox",
    ) -> None:
        self.classes = classes
        self.object_counts = Counter(
            item.label for instances in truth for item in instances if not item.ignored
        )
        self._sizes = [detections.image for detections in found]
        self._iou_type = iou_type
        crowded = any(len(instances) > _CROWDED_OBJECTS for instances in truth)
        self._max_detections = MAX_DETECTIONS if crowded else _COCO_MAX_DETECTIONS
        self._labelled: list[_Annotation] = []
        self._detected: list[_Annotation] = []
        for photo, (instances, detections) in enumerate(zip(truth, found, strict=True)):
            labels = _with_regions_for_each_class(instances, classes)
            self._add_labels(photo, labels)
            self._add_detections(photo, detections, {item.label for item in labels})
        self._coco = self._evaluate("pixels", [_ANY_AREA])

    @property
    def precision(self) -> NDArray[np.float64]:
        """The precision by IoU threshold, recall and class, or -1 where there is no object."""
        return np.asarray(self._coco.eval["precision"][..., 0, 0])

    def overall(self) -> AveragePrecision:
        return _average_precision(self.precision, self.object_counts.total())

    def per_class(self) -> dict[str, AveragePrecision]:
        return {
            name: _average_precision(self.precision[..., index], self.object_counts[name])
            for index, name in enumerate(self.classes)
        }

    def per_size(
        self, unit: AreaUnit, ranges: Mapping[ObjectSize, tuple[float, float]]
    ) -> dict[ObjectSize, AveragePrecision]:
        areas = [annotation[unit] for annotation in self._labelled if not annotation["iscrowd"]]
        counts = {
            name: sum(low <= value <= high for value in areas)
            for name, (low, high) in ranges.items()
        }
        rows = {name: AveragePrecision(objects=0, ap50=None, ap=None) for name in ranges}
        # Each range is matched anew, which takes as long when it holds no object.
        occupied = [name for name in ranges if counts[name]]
        precision = self._evaluate(unit, [ranges[name] for name in occupied]).eval["precision"]
        for index, name in enumerate(occupied):
            rows[name] = _average_precision(precision[..., index, 0], counts[name])
        return rows

    @cached_property
    def by_class(self) -> dict[str, list[PhotoResult]]:
        """For each class, the result of every photo that has an object or a detection of it."""
        results: dict[str, list[PhotoResult]] = {name: [] for name in self.classes}
        for result in filter(None, self._coco.evalImgs):
            results[self.classes[result["category_id"]]].append(_photo_result(result))
        return results

    def _add_labels(self, photo: int, instances: Sequence[Instance]) -> None:
        size = _width_and_height(self._sizes[photo])
        for item in instances:
            annotation = self._annotation(photo, item.label, item.box)
            annotation["iscrowd"] = int(item.ignored)
            if item.polygons:
                annotation["pixels"] = pixels_inside(item.polygons, size)
            if self._iou_type == "segm":
                annotation["segmentation"] = run_lengths(item.polygons or [corners(item.box)], size)
            self._labelled.append(annotation)

    def _add_detections(self, photo: int, detections: Detections, labels: set[str]) -> None:
        size = _width_and_height(self._sizes[photo])
        empty_mask = run_lengths([], size)
        for detection in detections.predictions:
            annotation = self._annotation(photo, detection.label, detection.box)
            annotation["score"] = detection.confidence
            if self._iou_type == "segm":
                annotation["segmentation"] = empty_mask
                # Where its class has no label, a detection is false whatever its mask.
                if detection.label in labels:
                    annotation["segmentation"] = run_lengths(detection.polygons, size)
            self._detected.append(annotation)

    def _annotation(self, photo: int, label: str, box: Box) -> _Annotation:
        x0, y0, x1, y1 = box
        size = self._sizes[photo]
        return {
            "image_id": photo,
            "category_id": self.classes.index(label),
            "bbox": [x0, y0, x1 - x0, y1 - y0],
            "pixels": area(box),
            "fraction": min(1, area(box) / (size.width * size.height)),
        }

    def _evaluate(self, unit: AreaUnit, ranges: Sequence[tuple[float, float]]) -> COCOeval:
        with contextlib.redirect_stdout(io.StringIO()):  # pycocotools prints its progress.
            labelled = self._dataset(self._labelled, unit)
            detected = self._dataset(self._detected, unit)
            coco = COCOeval(labelled, detected, self._iou_type)
            coco.params.areaRng = [list(limits) for limits in ranges]
            coco.params.maxDets = [self._max_detections]
            coco.evaluate()
            coco.accumulate()
        return coco

    def _dataset(self, annotations: list[_Annotation], unit: AreaUnit) -> COCO:
        numbered = enumerate(annotations, start=1)  # pycocotools takes an id of 0 for no match.
        coco = COCO()
        coco.dataset = {
            "images": [{"id": photo} | size.model_dump() for photo, size in enumerate(self._sizes)],
            "categories": [{"id": index} for index in range(len(self.classes))],
            "annotations": [item | {"id": number, "area": item[unit]} for number, item in numbered],
        }
        coco.createIndex()
        return coco


def _with_regions_for_each_class(
    instances: Sequence[Instance], classes: Sequence[str]
) -> list[Instance]:
    """Repeat an ignored region that has no class, since COCO ignores only within a class."""
    repeated = []
    for item in instances:
        if item.ignored and item.label == IGNORE:
            repeated += [replace(item, label=name) for name in classes]
        else:
            repeated.append(item)
    return repeated


def _width_and_height(size: ImageSize) -> tuple[int, int]:
    return size.width, size.height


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


def _average_precision(precision: NDArray[np.float64], objects: int) -> AveragePrecision:
    """Average precisions whose first axis is the IoU threshold, which starts at 0.5."""
    if not objects:
        return AveragePrecision(objects=0, ap50=None, ap=None)
    return AveragePrecision(objects=objects, ap50=_mean(precision[0]), ap=_mean(precision))


def _mean(precision: NDArray[np.float64]) -> float:
    defined = precision[precision >= 0]  # A class without objects has -1.
    return round(float(defined.mean()), 4)
