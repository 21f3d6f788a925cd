"""A detection, from the network's raw output to the endpoint's reply. Needs no torch."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from pydantic import BaseModel, ConfigDict, Field

from coalray.data.sample import Box

Floats = NDArray[np.float32]

MAX_DETECTIONS = 300
_NMS_IOU = 0.45
_MAX_CANDIDATES = 3000


class Detection(BaseModel):
    """`x` and `y` are the box's centre, in the upright photo's pixels."""

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    x: float
    y: float
    width: float
    height: float
    confidence: float
    label: str = Field(alias="class")
    class_id: int

    @property
    def box(self) -> Box:
        across, down = self.width / 2, self.height / 2
        return self.x - across, self.y - down, self.x + across, self.y + down


class ImageSize(BaseModel):
    width: int
    height: int


class Detections(BaseModel):
    """What was found in one photo, most confident first."""

    image: ImageSize
    predictions: list[Detection]


def as_input(photo: Image.Image, size: tuple[int, int]) -> NDArray[np.uint8]:
    """The network's view of a photo, the same in training and serving: (H, W, 3)."""
    return np.asarray(photo.resize(size, Image.Resampling.BILINEAR))


def select(
    boxes: Floats, scores: Floats, size: tuple[int, int], classes: Sequence[str], least: Floats
) -> Detections:
    """From every anchor's box (A, 4) and class probabilities (A, C) to one box per object."""
    anchors, class_ids = np.nonzero(scores >= least)
    order = np.argsort(-scores[anchors, class_ids], kind="stable")[:_MAX_CANDIDATES]
    anchors, class_ids = anchors[order], class_ids[order]
    pixels = boxes[anchors].clip(0, 1) * np.tile(size, 2)
    predictions = []
    for index in suppress(pixels, class_ids):
        x0, y0, x1, y1 = pixels[index].tolist()
        fields = {
            "x": round((x0 + x1) / 2, 2),
            "y": round((y0 + y1) / 2, 2),
            "width": round(x1 - x0, 2),
            "height": round(y1 - y0, 2),
            "confidence": round(float(scores[anchors[index], class_ids[index]]), 5),
            "class": classes[class_ids[index]],
            "class_id": int(class_ids[index]),
        }
        predictions.append(Detection.model_validate(fields))
    return Detections(image=ImageSize(width=size[0], height=size[1]), predictions=predictions)


def suppress(boxes: NDArray[np.floating], class_ids: NDArray[np.integer]) -> list[int]:
    """Non-maximum suppression within each class, of boxes sorted by falling confidence."""
    x0, y0, x1, y1 = np.ascontiguousarray(boxes.T)
    areas = (x1 - x0) * (y1 - y0)
    alive = areas > 0
    kept: list[int] = []
    while alive.any() and len(kept) < MAX_DETECTIONS:
        best = int(alive.argmax())
        kept.append(best)
        across = np.minimum(x1, x1[best]) - np.maximum(x0, x0[best])
        down = np.minimum(y1, y1[best]) - np.maximum(y0, y0[best])
        shared = across.clip(min=0) * down.clip(min=0)
        overlaps = shared > _NMS_IOU * (areas + areas[best] - shared)
        alive &= ~(overlaps & (class_ids == class_ids[best]))
    return kept
