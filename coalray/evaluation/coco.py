"""A model's evaluation on labelled photos, with COCO's average precision (Lin et al., 2014)."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from coalray.data.detections import Detections
from coalray.data.sample import Instance
from coalray.evaluation import cocoeval, confusion
from coalray.evaluation.scores import SIZES, AveragePrecision, Scores
from coalray.evaluation.thresholds import LEVELS, Calibration, Curve
from coalray.evaluation.weighted_ap import weighted_ap

SCORING_CONFIDENCE = 0.001
"""AP is the area under the whole curve, so scoring asks for nearly every detection."""
RECALLS = cocoeval.RECALLS
"""The recalls at which `Evaluation.precision_curves` gives the precision."""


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
        self._object_counts = Counter(item.label for item in instances if not item.ignored)
        self._coco = cocoeval.CocoResults(truth, found, self.classes)

    @property
    def matches(self) -> list[confusion.Match]:
        """What became of every object and detection at the thresholds."""
        return list(confusion.matches(self._truth, self._found, self.thresholds))

    def scores(self) -> Scores:
        precision = self._coco.precision
        all_sizes = precision[..., 0]
        per_class = {
            name: _average_precision(all_sizes[..., index], self._object_counts[name])
            for index, name in enumerate(self.classes)
        }
        per_size = {}
        for index, (name, (low, high)) in enumerate(SIZES.items(), start=1):
            objects = sum(low <= area <= high for area in self._coco.object_areas)
            per_size[name] = _average_precision(precision[..., index], objects)
        overall = _average_precision(all_sizes, self._object_counts.total())
        return Scores(
            objects=overall.objects,
            ap50=overall.ap50,
            ap=overall.ap,
            photos=self.photos,
            per_class=per_class,
            per_size=per_size,
            confusion=confusion.confusion(self.matches, self.classes, self.thresholds),
        )

    def precision_curves(self) -> dict[str, NDArray[np.float64]]:
        """Return the precision at `RECALLS` and an IoU of 0.5, for each class that has objects."""
        return {
            name: self._coco.precision[0, :, index, 0]
            for index, name in enumerate(self.classes)
            if self._object_counts[name]
        }

    def calibration(self) -> Calibration:
        """Count each class's hits and false alarms at every threshold, at an IoU of 0.5."""
        curves = {}
        for name in self.thresholds:
            hits = np.zeros(len(LEVELS), dtype=int)
            false_alarms = np.zeros(len(LEVELS), dtype=int)
            for result in self._coco.by_class[name]:
                reported = result.confidences >= LEVELS[:, None]  # (thresholds, detections)
                hits += (reported & result.true_positives[0]).sum(axis=1)
                false_alarms += (reported & result.false_positives[0]).sum(axis=1)
            curves[name] = Curve(
                objects=self._object_counts[name],
                hits=hits.tolist(),
                false_alarms=false_alarms.tolist(),
            )
        return Calibration(photos=self.photos, curves=curves)

    def resampled_ap(self, weights: NDArray[np.int64]) -> NDArray[np.float64]:
        """Compute the AP for each row of `weights`, which says how often each photo counts."""
        return np.ma.masked_invalid(self.resampled_ap_by_class(weights)).mean(axis=0).filled(0)

    def resampled_ap_by_class(self, weights: NDArray[np.int64]) -> NDArray[np.float64]:
        """Compute the same as (classes, rows). It is NaN where a row leaves a class no object."""
        return np.array([weighted_ap(results, weights) for results in self._coco.by_class.values()])


def _average_precision(precision: NDArray[np.float64], objects: int) -> AveragePrecision:
    """Average precisions whose first axis is the IoU threshold, which starts at 0.5."""
    if not objects:
        return AveragePrecision(objects=0, ap50=None, ap=None)
    return AveragePrecision(objects=objects, ap50=_mean(precision[0]), ap=_mean(precision))


def _mean(precision: NDArray[np.float64]) -> float:
    defined = precision[precision >= 0]  # A class without objects has -1.
    return round(float(defined.mean()), 4)
