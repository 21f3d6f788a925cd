"""A detection, from the network's raw output to the endpoint's reply. Needs no torch."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from coalray.data.detections import MAX_DETECTIONS, Detection, Detections, ImageSize
from coalray.inference.preprocessing import Preprocessed

Floats = NDArray[np.float32]

_NMS_IOU = 0.45
_MAX_CANDIDATES = 10_000
_LEAST_VOICE = 0.5
"""Of the winner's confidence, for a say in its box. So no threshold moves a box."""


def select(
    boxes: Floats,
    scores: Floats,
    preprocessed: Preprocessed,
    classes: Sequence[str],
    least: Floats,
    average: bool,
) -> Detections:
    """From every guess's box (A, 4), in shares of the input, and scores (A, C) to the objects.

    average: give for each the mean of the boxes that agree on it, not the most confident alone.
    """
    size = preprocessed.original
    places, class_ids = np.nonzero(scores >= (_LEAST_VOICE * least if average else least))
    order = np.argsort(-scores[places, class_ids], kind="stable")[:_MAX_CANDIDATES]
    places, class_ids = places[order], class_ids[order]
    confidences = scores[places, class_ids]
    beyond = np.divide(preprocessed.pixels.shape[1::-1], preprocessed.filled)
    pixels = (boxes[places] * np.tile(beyond, 2)).clip(0, 1) * np.tile(size, 2)
    reported = confidences >= np.broadcast_to(least, len(classes))[class_ids]
    predictions = []
    for index, mean in merge(pixels, confidences, class_ids, reported):
        x0, y0, x1, y1 = mean if average else pixels[index].tolist()
        fields = {
            "x": round((x0 + x1) / 2, 2),
            "y": round((y0 + y1) / 2, 2),
            "width": round(x1 - x0, 2),
            "height": round(y1 - y0, 2),
            "confidence": round(float(confidences[index]), 5),
            "class": classes[class_ids[index]],
            "class_id": int(class_ids[index]),
        }
        predictions.append(Detection.model_validate(fields))
    return Detections(image=ImageSize(width=size[0], height=size[1]), predictions=predictions)


def merge(
    boxes: NDArray[np.floating],
    confidences: NDArray[np.floating],
    class_ids: NDArray[np.integer],
    reported: NDArray[np.bool_],
) -> list[tuple[int, list[float]]]:
    """Non-maximum suppression within each class, of boxes sorted by falling confidence.

    Gives the index of each winner among the `reported`, and the mean of the boxes that it beat,
    which lies closer to the object than its own.
    """
    x0, y0, x1, y1 = np.ascontiguousarray(boxes.T)
    areas = (x1 - x0) * (y1 - y0)
    alive = (x1 > x0) & (y1 > y0)
    kept: list[tuple[int, list[float]]] = []
    while (open_ := alive & reported).any() and len(kept) < MAX_DETECTIONS:
        best = int(open_.argmax())
        rivals = np.flatnonzero(alive & (class_ids == class_ids[best]))
        across = np.minimum(x1[rivals], x1[best]) - np.maximum(x0[rivals], x0[best])
        down = np.minimum(y1[rivals], y1[best]) - np.maximum(y0[rivals], y0[best])
        shared = np.maximum(across, 0) * np.maximum(down, 0)
        iou = shared / (areas[rivals] + areas[best] - shared)
        beaten, iou = rivals[iou > _NMS_IOU], iou[iou > _NMS_IOU]
        voice = (confidences[beaten] + 1e-12) / (confidences[best] + 1e-12)
        weights = iou * voice**2 * (voice >= _LEAST_VOICE)
        kept.append((best, (weights @ boxes[beaten] / weights.sum()).tolist()))
        alive[beaten] = False
    return kept
