"""Measures misses and repeated alarms on made clips: a strip of photos that moves past a window.

python -m benchmarks.clips DATA MODEL [--split test] [--moving left] [--bytetrack] [--json]
"""

import tempfile
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from PIL import Image

from benchmarks.harness.figures import figure_options, print_figures
from benchmarks.plant.trackers import RECORDED_FPS, Alarm, alarms_of
from coalray.data.boxes import Box, area, intersection, iou
from coalray.data.images import decode
from coalray.data.index import index_dataset
from coalray.data.sample import Sample
from coalray.evaluation.confusion import matches
from coalray.inference.detector import Detector
from coalray.store.address import open_folder
from coalray.video.history.annotated import VideoWriter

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
            video.write(number / fps, _oriented_picture(window, sideways))


def _oriented_picture(picture: Image.Image, sideways: bool) -> Image.Image:
    """Swap x and y for a sideways clip, because a strip always runs upwards."""
    return picture.transpose(Image.Transpose.TRANSPOSE) if sideways else picture


def _oriented_box(box: Sequence[float], sideways: bool) -> Box:
    x0, y0, x1, y1 = box
    return (y0, x0, y1, x1) if sideways else (x0, y0, x1, y1)


def joined(pictures: Sequence[Image.Image]) -> Image.Image:
    return Image.fromarray(np.concatenate([np.asarray(picture) for picture in pictures]))


class Strip(NamedTuple):
    picture: Image.Image
    clear: Image.Image
    """A strip of the same photos' bands that hold no object."""
    window: int
    """The height of one photo."""
    objects: dict[Box, bool]
    """For each object's box on the strip, whether the model finds it in the still."""

    @classmethod
    def of(cls, detector: Detector, photos: Sequence[Sample], sideways: bool) -> Self:
        """Join photos, which must all have one size."""
        pictures = [_oriented_picture(decode(photo.image), sideways) for photo in photos]
        height = pictures[0].height
        truth = [photo.instances for photo in photos]
        found = [detector.detect(photo.image) for photo in photos]
        objects = {}
        for match in matches(truth, found, detector.card.thresholds):
            if match.truth:
                box = _moved_down(_oriented_box(match.truth.box, sideways), match.photo * height)
                objects[box] = match.right
        bands = []
        for picture, items in zip(pictures, truth, strict=True):
            bands += _clear_bands(picture, [_oriented_box(item.box, sideways) for item in items])
        return cls(joined(pictures), joined(bands), height, objects)


def measure(
    detector: Detector, photos: Sequence[Sample], sideways: bool, with_bytetrack: bool = False
) -> list[dict[str, Any]]:
    """Return a row of figures for each tracker and frame rate."""
    strip = Strip.of(detector, photos, sideways)

    def watch(picture: Image.Image) -> dict[tuple[str, int], list[Alarm]]:
        with tempfile.TemporaryDirectory() as work:
            path = Path(work, "clip.mp4")
            write_clip(picture, strip.window, RECORDED_FPS, sideways, path)
            return alarms_of(str(path), detector, with_bytetrack)

    false_alarms = watch(strip.clear)
    clear_seconds = (strip.clear.height / strip.window - 1) / _WINDOWS_PER_SECOND
    return [
        {"moving": "left" if sideways else "up", "tracker": tracker, "frames per second": fps}
        | score(alarms, strip.objects, strip.window, sideways)
        | {
            "false events": f"{len(false_alarms[tracker, fps])} in {clear_seconds:.0f} s",
            "per hour": round(3600 * len(false_alarms[tracker, fps]) / clear_seconds),
        }
        for (tracker, fps), alarms in watch(strip.picture).items()
    ]


def score(
    alarms: Sequence[Alarm], objects: dict[Box, bool], height: int, sideways: bool
) -> dict[str, Any]:
    """Count misses, repeats and delays.

    An alarm belongs to the labelled object that it overlaps best. If it overlaps none, it belongs
    to an unlabelled thing, which later alarms may repeat.
    """
    speed = _WINDOWS_PER_SECOND * height
    things, delays = list(objects), []
    raised: Counter[Box] = Counter()
    for alarm in alarms:
        box = _moved_down(_oriented_box(alarm.box, sideways), speed * alarm.time)
        near = [thing for thing in things if _is_same_object(thing, box)]
        owner = max(near, key=lambda thing: (thing in objects, iou(thing, box)), default=box)
        if not near:
            things.append(owner)
        raised[owner] += 1
        if raised[owner] == 1 and owner in objects:
            came_into_view = max(0, owner[1] - height) / speed
            delays.append(alarm.time - came_into_view)
    findable = [box for box, found in objects.items() if found]
    missed = sum(raised[box] == 0 for box in findable)
    repeats = raised.total() - len(raised)
    return {
        "missed": f"{missed} of {len(findable)} ({missed / len(findable):.1%})",
        "repeats": f"{repeats} of {len(alarms)} ({repeats / max(1, len(alarms)):.1%})",
        "on no labelled object": sum(n for box, n in raised.items() if box not in objects),
        "longest delay": round(max(delays, default=0), 2),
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


def main() -> None:
    parser = figure_options(__doc__)
    add = parser.add_argument
    add("data")
    add("model")
    add("--split", choices=["val", "test"], default="test")
    add("--photos", type=int, default=100, help="how many to take, evenly over the split")
    add("--moving", choices=["left", "up"], action="append", help="by default both")
    add("--bytetrack", action="store_true", help="also measure ByteTrack")
    given = parser.parse_args()
    data = index_dataset(open_folder(given.data))
    photos = data.split(given.split)
    chosen = list(data.samples(photos[:: max(1, len(photos) // given.photos)][: given.photos]))
    detector, rows = Detector.load(given.model), []
    for moving in given.moving or ("left", "up"):
        rows += measure(detector, chosen, moving == "left", given.bytetrack)
    print_figures({"clips": rows}, given.json)


if __name__ == "__main__":
    main()
