"""Non-maximum suppression (NMS) within each class, and box voting."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from coalray.data.boxes import iou_with_each
from coalray.data.detections import MAX_DETECTIONS

MIN_VOTING_FRACTION = 0.5
"""A suppressed box joins box voting only if its score is at least this fraction of the kept one's.

Postprocessing admits boxes down to this fraction of the threshold, so every voter is present and a
change of threshold never moves a box.
"""
_EPSILON = 1e-12


class Cluster(NamedTuple):
    """A box that NMS kept, and the boxes that it suppressed."""

    kept: int
    members: NDArray[np.intp]
    """The indices of the kept box and of those that it suppressed."""
    ious: NDArray[np.float64]
    """Each member's IoU with the kept box."""


def nms(
    boxes: NDArray[np.float64],
    class_ids: NDArray[np.intp],
    *,
    keepable: NDArray[np.bool_],
    iou_threshold: float,
    limit: int = MAX_DETECTIONS,
) -> list[Cluster]:
    """Run greedy NMS on boxes (N, 4) that are sorted by descending score, until `limit` are kept.

    A box that is not `keepable` can only be suppressed, which lets it vote.
    """
    remaining = (boxes[:, 2] > boxes[:, 0]) & (boxes[:, 3] > boxes[:, 1])
    clusters: list[Cluster] = []
    while len(clusters) < limit:
        contenders = remaining & keepable
        if not contenders.any():
            break
        best = int(contenders.argmax())
        same_class = np.flatnonzero(remaining & (class_ids == class_ids[best]))
        ious = iou_with_each(boxes[best], boxes.take(same_class, axis=0))
        in_cluster = (ious > iou_threshold) | (same_class == best)
        members = same_class[in_cluster]
        clusters.append(Cluster(best, members, ious[in_cluster]))
        remaining[members] = False
    return clusters


def box_voting(
    cluster: Cluster, boxes: NDArray[np.float64], scores: NDArray[np.float32]
) -> NDArray[np.float64]:
    """Average a cluster's boxes, which fits the object better (Gidaris and Komodakis, 2015).

    Here a box's weight is its IoU with the kept box times the square of its relative score.
    """
    relative_scores = (scores[cluster.members] + _EPSILON) / (scores[cluster.kept] + _EPSILON)
    weights = cluster.ious * relative_scores**2
    weights[relative_scores < MIN_VOTING_FRACTION] = 0
    return np.asarray(weights @ boxes[cluster.members] / weights.sum())
