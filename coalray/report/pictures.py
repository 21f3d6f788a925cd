"""An evaluation as pictures: curves, the confusion matrix, and the worst mistakes."""

from collections.abc import Callable, Sequence

import numpy as np
from PIL import Image

from coalray.data.drawing import caption, sheet, with_boxes
from coalray.data.images import decode, encode
from coalray.evaluation.coco import Evaluation
from coalray.evaluation.confusion import Match, worst_false_alarms, worst_misses
from coalray.report import charts

SHEETS = {"misses.jpg": worst_misses, "false-alarms.jpg": worst_false_alarms}
_WORST = 12
_CELL = 400, 300
_TRUTH, _GIVEN = 2, 0
"""Indices of two colours."""


def pictures(evaluation: Evaluation, read: Callable[[int], bytes]) -> dict[str, bytes]:
    """By file name. read: a photo by its index. A sheet with nothing to show is left out."""
    files = {
        "curves.svg": charts.precision_against_recall(evaluation),
        "confusion.svg": charts.confusion(evaluation.scores()),
    }
    for name, worst in SHEETS.items():
        if shown := [
            _close_up(v, read(v.photo), evaluation.classes)
            for v in worst(evaluation.matches)[:_WORST]
        ]:
            files[name] = encode(sheet(shown, min(4, len(shown)), _CELL))
    return files


def _close_up(match: Match, data: bytes, classes: list[str]) -> Image.Image:
    boxes = []
    if found := match.prediction:
        boxes.append(
            (
                found.box,
                _GIVEN,
                f"said {caption(found.label, found.class_id)} {found.confidence:.2f}",
            )
        )
    if truth := match.truth:
        name = caption(truth.label, classes.index(truth.label))
        boxes.append((truth.box, _TRUTH, f"{name}, got {match.confidence:.2f}"))
    photo = decode(data)
    window = _around(boxes[-1][0], photo.size)
    scale = min(_CELL[0] / (window[2] - window[0]), _CELL[1] / (window[3] - window[1]))
    size = (max(1, round(scale * side)) for side in np.subtract(window[2:], window[:2]))
    view = photo.resize((next(size), next(size)), box=window)
    moved = [((np.subtract(b, window[:2] * 2) * scale).tolist(), n, text) for b, n, text in boxes]
    return with_boxes(view, moved)


def _around(box: Sequence[float], photo: tuple[int, int]) -> tuple[float, float, float, float]:
    """A window of the cell's shape, as far as the photo allows, with the box well inside."""
    zoom = max(*(1.8 * np.subtract(box[2:], box[:2]) / _CELL), 0.5)
    sides = np.minimum(zoom * np.array(_CELL), photo)
    left, top = ((np.add(box[:2], box[2:]) - sides) / 2).clip(0, photo - sides).tolist()
    return left, top, min(photo[0], left + sides[0]), min(photo[1], top + sides[1])
