"""A model's evaluation on labelled photos, with COCO's average precision (Lin et al., 2014)."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from coalray.data.detections import Detections
from coalray.data.sample import Instance
from coalray.evaluation import cocoeval, confusion
from coalray.evaluation.mask_ap import mask_results
from coalray.evaluation.scores import (
    PIXEL_SIZES,
    SIZES,
    AveragePrecision,
    MaskScores,
    ObjectSize,
    Scores,
)
from coalray.evaluation.strays import stray_boxes
from coalray.evaluation.thresholds import LEVELS, Calibration, Curve

SCORING_CONFIDENCE = 0.001
"""AP is the area under the whole curve, so scoring asks for nearly every detection."""
RECALLS = cocoeval.RECALLS
"""The recalls at which `Evaluation.precision_curves` gives the precision."""

_BySize = dict[ObjectSize, AveragePrecision]


class Evaluation:
    """Detections matched to the labels, photo by photo.

    `thresholds` has an entry for each of the model's classes. Any other class in `truth` counts
    as one that is never found.
    """

    def __init__(
        self,
        truth: Sequence[Sequence[Instance]],
        found: Sequence[Detections],
        thresholds: Mapping[str, float],
    ) -> None:
        self.photos = len(truth)
        self.thresholds = thresholds
        instances = [item for items in truth for item in items]
        unknown_classes = {item.label for item in instances} - set(thresholds)
        self.classes = [*thresholds, *sorted(unknown_classes)]
        self._truth = truth
        self._found = found
        self.boxes = cocoeval.CocoResults(truth, found, self.classes)

    @cached_property
    def masks(self) -> cocoeval.CocoResults | None:
        """The results by the overlap of masks, or None if there are no outlines to compare."""
        return mask_results(self._truth, self._found, self.classes)

    @property
    def matches(self) -> list[confusion.Match]:
        """What became of every object and detection at the thresholds."""
        return list(confusion.matches(self._truth, self._found, self.thresholds))

    def scores(self) -> Scores:
        per_size, per_pixel_size = self._per_size
        matches = self.matches
        masks = None
        if self.masks:
            masks = MaskScores(**dict(self.masks.overall()), per_class=self.masks.per_class())
        return Scores(
            **dict(self.boxes.overall()),
            photos=self.photos,
            per_class=self.boxes.per_class(),
            per_size=per_size,
            per_pixel_size=per_pixel_size,
            masks=masks,
            confusion=confusion.confusion(matches, self.classes, self.thresholds),
            false_alarm_kinds=confusion.false_alarm_kinds(matches, self.classes),
            stray_boxes=stray_boxes(self._truth, self._found, self.thresholds),
        )

    @cached_property
    def _per_size(self) -> tuple[_BySize, _BySize]:
        return self.boxes.per_size("fraction", SIZES), self.boxes.per_size("pixels", PIXEL_SIZES)

    def precision_curves(self) -> dict[str, NDArray[np.float64]]:
        """Return the precision at `RECALLS` and an IoU of 0.5, for each class that has objects."""
        return {
            name: self.boxes.precision[0, :, index]
            for index, name in enumerate(self.classes)
            if self.boxes.object_counts[name]
        }

    def calibration(self) -> Calibration:
        """Count each class's hits and false alarms at every threshold, at an IoU of 0.5."""
        curves = {}
        for name in self.thresholds:
            hits = np.zeros(len(LEVELS), dtype=int)
            false_alarms = np.zeros(len(LEVELS), dtype=int)
            for result in self.boxes.by_class[name]:
                reported = result.confidences >= LEVELS[:, None]  # (thresholds, detections)
                hits += (reported & result.true_positives[0]).sum(axis=1)
                false_alarms += (reported & result.false_positives[0]).sum(axis=1)
            curves[name] = Curve(
                objects=self.boxes.object_counts[name],
                hits=hits.tolist(),
                false_alarms=false_alarms.tolist(),
            )
        return Calibration(photos=self.photos, curves=curves)
