"""Every chart, as SVG."""

import functools
import io
import warnings
from collections.abc import Callable, Mapping
from typing import ParamSpec

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from coalray.evaluation.coco import RECALLS, Evaluation
from coalray.evaluation.scores import Scores
from coalray.report.results import BASELINE, Comparison
from coalray.training.history import History

P = ParamSpec("P")

# The viewer sets the text, so class names in any script show, and none is read as a formula.
_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "coalray",
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
}
_SIZE = 4.6, 3.4


def _svg(draw: Callable[P, Figure]) -> Callable[P, bytes]:
    @functools.wraps(draw)
    def chart(*arguments: P.args, **options: P.kwargs) -> bytes:
        with matplotlib.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
            warnings.filterwarnings("ignore", "Glyph .* missing")
            draw(*arguments, **options).savefig(
                text := io.BytesIO(), format="svg", bbox_inches="tight", metadata={"Date": None}
            )
        return text.getvalue()

    return chart


def _lines(lines: Mapping[str, tuple[object, object]], **labels: object) -> Figure:
    axes: Axes = (figure := Figure(_SIZE)).subplots()
    drawn = [axes.plot(*points, clip_on=False)[0] for points in lines.values()]  # type: ignore[arg-type]
    axes.legend(drawn, lines, loc="upper left", bbox_to_anchor=(0, -0.17), ncols=2, frameon=False)
    axes.set(**labels)
    axes.grid(alpha=0.3)
    return figure


@_svg
def precision_against_recall(evaluation: Evaluation) -> Figure:
    scores = evaluation.scores()
    curves = {
        f"{name}: AP50 {scores.per_class[name].ap50:.2f}": (RECALLS, precision)
        for name, precision in evaluation.precision_curves().items()
    }
    title = f"At IoU 0.5, on {scores.photos} photos"
    return _lines(
        curves, xlabel="Recall", ylabel="Precision", xlim=(0, 1), ylim=(0, 1.02), title=title
    )


@_svg
def losses(histories: Mapping[str, History]) -> Figure:
    curves = {}
    for arm, history in histories.items():
        points = np.array(
            [(p["step"], p["confidence"] + p["localisation"]) for p in history.losses]
        )
        parts = np.array_split(points, min(len(points), 25))
        curves[arm] = tuple(np.transpose([part.mean(axis=0) for part in parts]))
    return _lines(curves, xlabel="Step", ylabel="Loss", title="Each on its own training images")


@_svg
def confusion(scores: Scores) -> Figure:
    tallies = scores.confusion
    rows = [
        [*(t.found if other == name else t.taken_for.get(other, 0) for other in tallies), t.missed]
        for name, t in tallies.items()
    ]
    counts = np.array([*rows, [*(tally.false_alarms for tally in tallies.values()), 0]])
    shares = counts / counts.sum(axis=1, keepdims=True).clip(min=1)
    axes = (figure := Figure((1 + 0.6 * len(counts),) * 2)).subplots()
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


@_svg
def gains(comparison: Comparison) -> Figure:
    rows = comparison.differences
    axes = (figure := Figure((_SIZE[0], 0.6 + 0.3 * len(rows)))).subplots()
    for place, row in enumerate(rows):
        colour = "gray" if not row.clear else "tab:green" if row.low > 0 else "tab:red"
        axes.hlines(place, row.low, row.high, colour, linewidth=2)
        axes.plot(row.ap, place, "o", color=colour)
    axes.axvline(0, color="black", linewidth=0.8)
    axes.set_yticks(range(len(rows)), [f"{row.arm} over {row.over}" for row in rows])
    axes.set(xlabel="Difference in AP, with its 95% interval")
    axes.invert_yaxis()
    return figure


@_svg
def amounts(comparison: Comparison) -> Figure:
    arms = [arm for name, arm in comparison.arms.items() if name == BASELINE or "@" in name]
    points = [arm.synthetic_images for arm in arms], [arm.ap for arm in arms]
    figure = _lines({"mean, and each seed": points}, xlabel="Generated images added", ylabel="AP")
    figure.axes[0].plot(points[0], [arm.ap_by_seed for arm in arms], ".", color="tab:blue")
    return figure
