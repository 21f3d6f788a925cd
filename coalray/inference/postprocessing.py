"""Turning the network's candidate boxes into detections in the photo's own pixels."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

from coalray.data.detections import Detection, Detections, ImageSize
from coalray.inference.nms import MIN_VOTING_FRACTION, box_voting, nms
from coalray.inference.preprocessing import Preprocessed

_MAX_BOXES_BEFORE_NMS = 10_000


class Candidates(NamedTuple):
    """The network's outputs for one photo. The fields are named as the ONNX graph's outputs are."""

    boxes: NDArray[np.float32]
    """(N, 4): x0, y0, x1, y1 as fractions of the input's width and height."""
    scores: NDArray[np.float32]
    """(N, classes): each class's confidence."""


class Postprocessing(BaseModel):
    """How the network's candidate boxes become detections."""

    model_config = ConfigDict(frozen=True)

    nms_iou: float = 0.45
    """A box is suppressed if its IoU with a more confident box of its class is above this."""
    box_voting: bool
    """Whether a detection's box is a weighted mean of the kept box and those it suppressed."""

    def postprocess(
        self, candidates: Candidates, preprocessed: Preprocessed, thresholds: Mapping[str, float]
    ) -> Detections:
        """Apply the thresholds and NMS. `thresholds` lists the classes in the network's order."""
        classes = list(thresholds)
        min_scores = np.array(list(thresholds.values()), dtype=np.float32)
        # A box under its threshold is never reported, but it may still vote.
        min_admitted = MIN_VOTING_FRACTION * min_scores if self.box_voting else min_scores
        rows, class_ids = _ranked(candidates.scores, min_admitted)
        scores = candidates.scores[rows, class_ids]
        boxes = _in_photo_pixels(candidates.boxes[rows], preprocessed)

        keepable = scores >= min_scores[class_ids]
        predictions = []
        for cluster in nms(boxes, class_ids, keepable=keepable, iou_threshold=self.nms_iou):
            box = box_voting(cluster, boxes, scores) if self.box_voting else boxes[cluster.kept]
            class_id = int(class_ids[cluster.kept])
            confidence = float(scores[cluster.kept])
            predictions.append(_detection(box, confidence, classes[class_id], class_id))
        width, height = preprocessed.original
        return Detections(image=ImageSize(width=width, height=height), predictions=predictions)


def _ranked(
    scores: NDArray[np.float32], min_scores: NDArray[np.floating]
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Return the row and the class of each score that is high enough, the highest first."""
    rows, class_ids = np.nonzero(scores >= min_scores)
    order = np.argsort(-scores[rows, class_ids], kind="stable")[:_MAX_BOXES_BEFORE_NMS]
    return rows[order], class_ids[order]


def _in_photo_pixels(boxes: NDArray[np.float32], preprocessed: Preprocessed) -> NDArray[np.float64]:
    """Undo the letterbox and the resizing, and clip the boxes to the photo."""
    height, width, _ = preprocessed.pixels.shape
    input_over_photo = np.divide((width, height), preprocessed.filled)
    fractions = (boxes * np.tile(input_over_photo, 2)).clip(0, 1)
    return np.asarray(fractions * np.tile(preprocessed.original, 2))


def _detection(box: NDArray[np.float64], confidence: float, label: str, class_id: int) -> Detection:
    x0, y0, x1, y1 = box.tolist()
    fields = {
        "x": round((x0 + x1) / 2, 2),
        "y": round((y0 + y1) / 2, 2),
        "width": round(x1 - x0, 2),
        "height": round(y1 - y0, 2),
        "confidence": round(confidence, 5),
        "class": label,
        "class_id": class_id,
    }
    return Detection.model_validate(fields)
