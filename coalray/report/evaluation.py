"""An evaluation as pictures: curves, the confusion matrix, and the worst mistakes."""

import io
import warnings
from collections.abc import Callable, Sequence

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from coalray.data.drawing import sheet, with_boxes
from coalray.data.images import decode, encode
from coalray.detector.mistakes import Verdict, worst_false_alarms, worst_misses
from coalray.detector.scores import Scores
from coalray.detector.scoring import RECALLS, Evaluation

SHEETS = {"misses.jpg": worst_misses, "false-alarms.jpg": worst_false_alarms}
_WORST = 12
_CELL = 400, 300
_TRUTH, _GIVEN = 2, 0
"""Indices of two colours."""


# The viewer sets the text, so class names in any script show, and none is read as a formula.
@matplotlib.rc_context({"svg.fonttype": "none", "text.parse_math": False})
def pictures(evaluation: Evaluation, read: Callable[[int], bytes]) -> dict[str, bytes]:
    """By file name. read: a photo by its index. A sheet with nothing to show is left out."""
    scores = evaluation.scores()
    files = {
        "curves.svg": _svg(_curves(evaluation, scores)),
        "confusion.svg": _svg(_confusion(scores)),
    }
    for name, worst in SHEETS.items():
        if shown := [_close_up(v, read(v.photo)) for v in worst(evaluation.verdicts)[:_WORST]]:
            files[name] = encode(sheet(shown, min(4, len(shown)), _CELL))
    return files


def _svg(figure: Figure) -> bytes:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(text := io.BytesIO(), format="svg", bbox_inches="tight")
    return text.getvalue()


def _curves(evaluation: Evaluation, scores: Scores) -> Figure:
    axes = (figure := Figure((6, 4.5))).subplots()
    curves = evaluation.precision_curves()
    lines = [axes.plot(RECALLS, precision, clip_on=False)[0] for precision in curves.values()]
    names = [f"{name}: AP50 {scores.per_class[name].ap50:.2f}" for name in curves]
    axes.legend(lines, names, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    axes.set(xlabel="Recall", ylabel="Precision", xlim=(0, 1), ylim=(0, 1.02))
    axes.set_title(f"At IoU 0.5, on {scores.photos} photos")
    axes.grid(alpha=0.3)
    return figure


def _confusion(scores: Scores) -> Figure:
    tallies = scores.confusion
    rows = [
        [*(t.found if other == name else t.taken_for.get(other, 0) for other in tallies), t.missed]
        for name, t in tallies.items()
    ]
    counts = np.array([*rows, [*(tally.false_alarms for tally in tallies.values()), 0]])
    shares = counts / counts.sum(axis=1, keepdims=True).clip(min=1)
    axes = (figure := Figure((2 + 0.6 * len(counts),) * 2)).subplots()
    axes.pcolormesh(shares, cmap="Blues", vmin=0, vmax=1, edgecolors="white")
    for row, column in zip(*counts.nonzero(), strict=True):
        ink = "white" if shares[row, column] > 0.6 else "black"
        axes.text(column + 0.5, row + 0.5, counts[row, column], ha="center", va="center", color=ink)
    middles = np.arange(len(counts)) + 0.5
    axes.set_xticks(middles, [*tallies, "(missed)"], rotation=40, ha="right")
    axes.set_yticks(middles, [*tallies, "(false alarm)"])
    axes.set(xlabel="Detected as", ylabel="Labelled as", title="At the model's thresholds")
    axes.invert_yaxis()
    return figure


def _close_up(verdict: Verdict, data: bytes) -> Image.Image:
    boxes = []
    if given := verdict.given:
        boxes.append((given.box, _GIVEN, f"said {given.label} {given.confidence:.2f}"))
    if truth := verdict.truth:
        boxes.append((truth.box, _TRUTH, f"{truth.label}, got {verdict.confidence:.2f}"))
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
