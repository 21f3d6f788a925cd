"""Measures `coalray watch` on made clips: a strip of photos that moves past a window."""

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
from coalray.video.detectors import LocalDetector
from coalray.video.pictures import VideoWriter
from coalray.video.sources import Recording
from coalray.video.watcher import Event, Watcher

RATES = 25, 5
_WINDOWS_PER_SECOND = 1.25
"""At 5 frames a second, the belt moves a quarter of the window between two frames."""
_MIN_BAND, _CLEARANCE = 0.2, 0.03
"""A clear band's least height, and its distance from any box, as fractions of a photo's height."""
_SAME_OBJECT_OVERLAP = 0.5


def write_clip(strip: Image.Image, height: int, fps: int, sideways: bool, path: Path) -> None:
    with closing(VideoWriter(path)) as video:
        speed = _WINDOWS_PER_SECOND * height
        for number in range(int((strip.height - height) / speed * fps) + 1):
            top = round(speed * number / fps)
            window = strip.crop((0, top, strip.width, top + height))
            video.add(number / fps, _oriented_picture(window, sideways))


def _oriented_picture(picture: Image.Image, sideways: bool) -> Image.Image:
    """Swap x and y for a sideways clip, because a strip always runs upwards."""
    return picture.transpose(Image.Transpose.TRANSPOSE) if sideways else picture


def _oriented_box(box: Sequence[float], sideways: bool) -> Box:
    x0, y0, x1, y1 = box
    return (y0, x0, y1, x1) if sideways else (x0, y0, x1, y1)


def joined(pictures: Sequence[Image.Image]) -> Image.Image:
    return Image.fromarray(np.concatenate([np.asarray(picture) for picture in pictures]))


def measure(detector: Detector, photos: Sequence[Sample], sideways: bool) -> list[dict[str, Any]]:
    """Return a row of figures for each frame rate. The photos must all have one size."""
    pictures = [_oriented_picture(decode(photo.image), sideways) for photo in photos]
    height, thresholds = pictures[0].height, detector.card.thresholds
    truth = [photo.instances for photo in photos]
    judged = matches(truth, [detector.detect(photo.image) for photo in photos], thresholds)
    objects = {}  # for each object's box on the strip, whether the model finds it in the still
    for match in judged:
        if match.truth:
            box = _moved_down(_oriented_box(match.truth.box, sideways), match.photo * height)
            objects[box] = match.right
    bands = [
        band
        for picture, items in zip(pictures, truth, strict=True)
        for band in _clear_bands(picture, [_oriented_box(item.box, sideways) for item in items])
    ]
    strip, clear, rows = joined(pictures), joined(bands), []
    for fps in RATES:
        events, seconds_per_frame = _watch(detector, strip, height, fps, sideways)
        false_events = len(_watch(detector, clear, height, fps, sideways)[0])
        seconds = (clear.height / height - 1) / _WINDOWS_PER_SECOND
        rows.append(
            {"moving": "left" if sideways else "up", "frames per second": fps}
            | _score_events(events, objects, height, seconds_per_frame)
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
    """Return the alarms of a clip of the strip, and the seconds that each frame took."""
    with tempfile.TemporaryDirectory() as work:
        path = Path(work, "clip.mp4")
        write_clip(strip, height, fps, sideways, path)
        started = time.perf_counter()
        source = Recording(str(path), fps=None)
        watcher = Watcher(source, LocalDetector(detector), detector.card.classes, warn=sys.exit)
        alarms = [event for event in watcher.events() if event["event"] == "alarm"]
    frames = (strip.height / height - 1) / _WINDOWS_PER_SECOND * fps
    events = [event | {"box": _oriented_box(event["box"], sideways)} for event in alarms]
    return events, (time.perf_counter() - started) / frames


def _score_events(
    events: Sequence[Event], objects: dict[Box, bool], height: int, seconds_per_frame: float
) -> dict[str, Any]:
    """Count misses, repeats and delays.

    An event belongs to the labelled object that it overlaps best. If it overlaps none, it belongs
    to an unlabelled thing, which later events may repeat.
    """
    speed = _WINDOWS_PER_SECOND * height
    things, delays = list(objects), []
    raised: Counter[Box] = Counter()
    for event in events:
        box = _moved_down(event["box"], speed * event["time"])
        near = [thing for thing in things if _is_same_object(thing, box)]
        owner = max(near, key=lambda thing: (thing in objects, iou(thing, box)), default=box)
        if not near:
            things.append(owner)
        raised[owner] += 1
        if raised[owner] == 1 and owner in objects:
            came_into_view = max(0, owner[1] - height) / speed
            delays.append(event["time"] + seconds_per_frame - came_into_view)
    findable = [box for box, found in objects.items() if found]
    missed = sum(raised[box] == 0 for box in findable)
    repeats = raised.total() - len(raised)
    return {
        "missed": f"{missed} of {len(findable)} ({missed / len(findable):.1%})",
        "repeats": f"{repeats} of {len(events)} ({repeats / len(events):.1%})",
        "on no labelled object": sum(n for box, n in raised.items() if box not in objects),
        "longest delay": round(max(delays), 2),
    }


def _is_same_object(a: Box, b: Box) -> bool:
    return area(intersection(a, b)) >= _SAME_OBJECT_OVERLAP * min(area(a), area(b))


def _moved_down(box: Sequence[float], by: float) -> Box:
    return box[0], box[1] + by, box[2], box[3] + by


def _clear_bands(photo: Image.Image, boxes: Sequence[Box]) -> list[Image.Image]:
    """Cut out the full-width bands of the photo that no box comes near."""
    taken, margin = np.zeros(photo.height, bool), _CLEARANCE * photo.height
    for box in boxes:
        taken[max(0, int(box[1] - margin)) : int(box[3] + margin)] = True
    edges = [0, *(np.flatnonzero(np.diff(taken)) + 1).tolist(), photo.height]
    return [
        photo.crop((0, top, photo.width, bottom))
        for top, bottom in pairwise(edges)
        if not taken[top] and bottom - top >= _MIN_BAND * photo.height
    ]
