"""Clips that are made, not filmed: photos joined end to end, moving past a window."""

import sys
import tempfile
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from coalray.data.boxes import Box, area, intersection, iou
from coalray.data.images import decode
from coalray.data.sample import Sample
from coalray.evaluation.confusion import matches
from coalray.inference.detector import Detector
from coalray.video.finder import local_finder
from coalray.video.pictures import Film
from coalray.video.sources import Recording
from coalray.video.watcher import Event, Watcher

RATES = 25, 5
_WINDOWS_PER_SECOND = 1.25
"""At 5 frames a second, the belt moves a quarter of the window between two."""
_LEAST_BAND, _CLEARANCE = 0.2, 0.03


def film(strip: Image.Image, height: int, fps: int, sideways: bool, path: Path) -> None:
    with closing(Film(path)) as video:
        speed = _WINDOWS_PER_SECOND * height
        for number in range(int((strip.height - height) / speed * fps) + 1):
            top = round(speed * number / fps)
            window = strip.crop((0, top, strip.width, top + height))
            video.add(number / fps, _picture(window, sideways))


def _picture(picture: Image.Image, sideways: bool) -> Image.Image:
    """A strip always runs upwards, so for a sideways clip x and y change places on it."""
    return picture.transpose(Image.Transpose.TRANSPOSE) if sideways else picture


def _box(box: Sequence[float], sideways: bool) -> Box:
    x0, y0, x1, y1 = box
    return (y0, x0, y1, x1) if sideways else (x0, y0, x1, y1)


def joined(pictures: Sequence[Image.Image]) -> Image.Image:
    return Image.fromarray(np.concatenate([np.asarray(picture) for picture in pictures]))


def measure(detector: Detector, photos: Sequence[Sample], sideways: bool) -> list[dict[str, Any]]:
    """The photos must all have one size."""
    pictures = [_picture(decode(photo.image), sideways) for photo in photos]
    height, thresholds = pictures[0].height, detector.card.thresholds
    truth = [photo.instances for photo in photos]
    judged = matches(truth, [detector.detect(photo.image) for photo in photos], thresholds)
    objects = {
        _lowered(_box(v.truth.box, sideways), v.photo * height): v.right for v in judged if v.truth
    }  # on the strip, and whether the model finds it in the still
    bands = [
        band
        for picture, items in zip(pictures, truth, strict=True)
        for band in _clear_bands(picture, [_box(item.box, sideways) for item in items])
    ]
    strip, clear, rows = joined(pictures), joined(bands), []
    for fps in RATES:
        events, seconds_per_frame = _watch(detector, strip, height, fps, sideways)
        false_events = len(_watch(detector, clear, height, fps, sideways)[0])
        seconds = (clear.height / height - 1) / _WINDOWS_PER_SECOND
        rows.append(
            {"moving": "left" if sideways else "up", "frames per second": fps}
            | _judge(events, objects, height, seconds_per_frame)
            | {
                "false events": f"{false_events} in {seconds:.0f} s",
                "per hour": round(3600 * false_events / seconds),
                "frames watched per second": round(1 / seconds_per_frame),
            }
        )
    return rows


def _watch(
    detector: Detector, strip: Image.Image, height: int, fps: int, sideways: bool
) -> tuple[list[Event], float]:
    with tempfile.TemporaryDirectory() as work:
        film(strip, height, fps, sideways, path := Path(work, "clip.mp4"))
        finder, started = local_finder(detector), time.perf_counter()
        watcher = Watcher(Recording(str(path), None), finder, detector.card.classes, sys.exit)
        alarms = [event for event in watcher.events() if event["event"] == "alarm"]
    frames = (strip.height / height - 1) / _WINDOWS_PER_SECOND * fps
    events = [event | {"box": _box(event["box"], sideways)} for event in alarms]
    return events, (time.perf_counter() - started) / frames


def _judge(
    events: Sequence[Event], objects: dict[Box, bool], height: int, working: float
) -> dict[str, Any]:
    """An event is of the labelled object that it overlaps best, or else of a thing of its own."""
    speed, things, delays = _WINDOWS_PER_SECOND * height, list(objects), []
    raised: Counter[Box] = Counter()
    for event in events:
        box = _lowered(event["box"], speed * event["time"])
        near = [t for t in things if area(intersection(t, box)) >= 0.5 * min(area(t), area(box))]
        own = max(near, key=lambda thing: (thing in objects, iou(thing, box)), default=box)
        things += [own] * (not near)
        raised[own] += 1
        if raised[own] == 1 and own in objects:
            delays.append(event["time"] + working - max(0, own[1] - height) / speed)
    findable = [box for box, found in objects.items() if found]
    missed, repeats = sum(not raised[box] for box in findable), raised.total() - len(raised)
    return {
        "missed": f"{missed} of {len(findable)} ({missed / len(findable):.1%})",
        "repeats": f"{repeats} of {len(events)} ({repeats / len(events):.1%})",
        "on no labelled object": sum(n for box, n in raised.items() if box not in objects),
        "longest delay": round(max(delays), 2),
    }


def _lowered(box: Sequence[float], by: float) -> Box:
    return box[0], box[1] + by, box[2], box[3] + by


def _clear_bands(photo: Image.Image, boxes: Sequence[Box]) -> list[Image.Image]:
    """The photo's whole width, wherever no box is near."""
    taken, margin = np.zeros(photo.height, bool), _CLEARANCE * photo.height
    for box in boxes:
        taken[max(0, int(box[1] - margin)) : int(box[3] + margin)] = True
    edges = [0, *(np.flatnonzero(np.diff(taken)) + 1).tolist(), photo.height]
    return [
        photo.crop((0, top, photo.width, bottom))
        for top, bottom in pairwise(edges)
        if not taken[top] and bottom - top >= _LEAST_BAND * photo.height
    ]
