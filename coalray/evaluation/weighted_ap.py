"""COCO's AP when photos count more than once, as they do in a bootstrap's resamples.

This gives what pycocotools would give for the repeated photos, without matching them again.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from coalray.evaluation.cocoeval import RECALLS, CocoResults, PhotoResult


def resampled_ap(results: CocoResults, weights: NDArray[np.int64]) -> NDArray[np.float64]:
    """Compute the AP for each row of `weights`, which says how often each photo counts."""
    return np.ma.masked_invalid(resampled_ap_by_class(results, weights)).mean(axis=0).filled(0)


def resampled_ap_by_class(results: CocoResults, weights: NDArray[np.int64]) -> NDArray[np.float64]:
    """Compute each class's AP as (classes, rows). It is NaN where a row leaves it no object."""
    return np.array([_class_ap(photos, weights) for photos in results.by_class.values()])


def _class_ap(results: Sequence[PhotoResult], weights: NDArray[np.int64]) -> list[float]:
    """Compute one class's AP for each row of `weights`, which says how often each photo counts.

    The AP is NaN for a row that leaves the class without objects.
    """
    if not results:
        return [np.nan] * len(weights)
    photos = [result.photo for result in results]
    object_counts = weights[:, photos] @ np.array([result.objects for result in results])

    # Rank the detections of all photos together. The arrays are (IoU thresholds, detections).
    confidences = np.concatenate([result.confidences for result in results])
    order = np.argsort(-confidences, kind="stable")
    photo_of = np.repeat(photos, [len(result.confidences) for result in results])[order]
    true_positives = np.hstack([result.true_positives for result in results])[:, order]
    false_positives = np.hstack([result.false_positives for result in results])[:, order]
    counted = true_positives | false_positives
    # Precision peaks only at a true positive, so the curves need no point at other detections.
    peaks = true_positives.any(axis=0)

    aps = []
    for photo_weights, objects in zip(weights, object_counts, strict=True):
        if not objects:
            aps.append(np.nan)
            continue
        detection_weights = photo_weights[photo_of]
        hits = (true_positives[:, peaks] * detection_weights[peaks]).cumsum(axis=1)
        detections = (counted * detection_weights).cumsum(axis=1)[:, peaks]
        aps.append(_interpolated_ap(hits / detections.clip(min=1), hits / objects))
    return aps


def _interpolated_ap(precision: NDArray[np.float64], recall: NDArray[np.float64]) -> float:
    """Average, over the curves and `RECALLS`, the best precision at that recall or a higher one."""
    padded = np.pad(precision, ((0, 0), (0, 1)))  # A recall that is never reached has precision 0.
    envelopes = np.fliplr(np.maximum.accumulate(np.fliplr(padded), axis=1))
    curves = [
        envelope[np.searchsorted(recalls, RECALLS)]
        for envelope, recalls in zip(envelopes, recall, strict=True)
    ]
    return float(np.mean(curves))
