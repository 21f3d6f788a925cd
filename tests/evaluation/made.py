"""Made labels and detections with outlines."""

import numpy as np

from coalray.data.boxes import bounds
from coalray.data.detections import Detection, Detections, ImageSize, Point
from coalray.data.sample import Instance

CLASSES = ["iron", "wood"]
THRESHOLDS = dict.fromkeys(CLASSES, 0.5)
SIZE = ImageSize(width=400, height=300)


def detection(label, box, confidence, polygon=None):
    x0, y0, x1, y1 = box
    points = polygon and [Point(x, y) for x, y in zip(polygon[::2], polygon[1::2], strict=True)]
    return Detection(
        x=(x0 + x1) / 2, y=(y0 + y1) / 2, width=x1 - x0, height=y1 - y0,
        confidence=confidence, label=label, class_id=CLASSES.index(label), points=points,
    )  # fmt: skip


def found(*detections):
    ranked = sorted(detections, key=lambda item: -item.confidence)
    return Detections(image=SIZE, predictions=ranked)


def blobs(seed, error, photos=10):
    """Return objects that are the same for every seed, and detections that are `error` off."""
    layout, noise = np.random.default_rng(0), np.random.default_rng(seed)
    angles = np.linspace(0, 2 * np.pi, 9, endpoint=False)
    circle = np.column_stack([np.cos(angles), np.sin(angles)])
    truth, detections = [], []
    for _ in range(photos):
        instances, predictions = [], []
        for radius in 14, 25, 85:
            label, centre = CLASSES[layout.integers(2)], layout.uniform((90, 90), (310, 210))
            corners = centre + radius * circle * layout.uniform(0.6, 1, (9, 1))
            polygon = tuple(corners.ravel().tolist())
            instances.append(Instance(label, bounds(polygon), (polygon,)))
            for guess in label, CLASSES[noise.integers(2)]:
                drawn = tuple((corners + noise.normal(0, error * radius, (9, 2))).ravel().tolist())
                predictions.append(detection(guess, bounds(drawn), noise.random(), drawn))
        truth.append(instances)
        detections.append(found(*predictions))
    return truth, detections
