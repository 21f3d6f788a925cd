"""Histories of alarms with their evidence, made without a watch."""

import time
from contextlib import closing

import numpy as np
from PIL import Image

from coalray.data.detections import Detection, Detections
from coalray.video.events import Event
from coalray.video.history.database import Entry, EventStore
from coalray.video.history.evidence import Evidence

CLASSES = ["coal", "iron", "wood"]
_RANDOM = np.random.default_rng(0)


def detection(label, box, **fields):
    x0, y0, x1, y1 = box
    place = {"x": (x0 + x1) / 2, "y": (y0 + y1) / 2, "width": x1 - x0, "height": y1 - y0}
    return Detection(**place, confidence=0.8, label=label, class_id=CLASSES.index(label), **fields)


IRON = detection("iron", (10, 10, 50, 50))


def noise():
    """Draw a frame unlike any other."""
    blocks = _RANDOM.integers(0, 256, (15, 20), np.uint8)
    return Image.fromarray(blocks).resize((160, 120)).convert("RGB")


def raise_alarm(
    folder, alarm=IRON, others=(), picture=None, camera="feeder", at=None, cap=1e9, live=True
):
    """Store an alarm as a watch does, and return its number."""
    picture, at = picture or noise(), at or time.time()
    fields = {"label": alarm.label, "confidence": alarm.confidence, "box": list(alarm.box)}
    event = Event.create(
        "alarm",
        at,
        live,
        watch="north",
        camera=camera,
        model_classes=CLASSES,
        level="warn",
        **fields,
    )
    size = {"width": picture.width, "height": picture.height}
    found = Detections(image=size, predictions=[alarm, *others])
    event.snapshot, event.frame, event.boxes = Evidence(folder, cap).save(
        event.id, picture, alarm, found
    )
    with closing(EventStore(folder, create=True)) as history:
        return history.add(Entry(at, event), outputs=[])
