"""What a run found, in sentences for someone who will not read the tables."""

from typing import NamedTuple

from coalray.data.index import DatasetSummary
from coalray.evaluation.bootstrap import Difference
from coalray.evaluation.scores import Scores
from coalray.report.results import BASELINE, Comparison, RunMetrics, in_words

_FEW_OBJECTS = 10
_ADDED = {
    "paste": "pasted cut-outs",
    "gan": "generated objects",
    "paste+gan": "pasted cut-outs and generated objects",
}


class ClassRow(NamedTuple):
    name: str
    objects: int
    found: int
    false_alarms: int
    trained_on: int
    ap: float | None


def class_rows(scores: Scores, data: DatasetSummary) -> list[ClassRow]:
    return [
        ClassRow(
            name,
            row.objects,
            scores.confusion[name].found,
            scores.false_alarms(name),
            data.by_split["train"].get(name, 0),
            row.ap,
        )
        for name, row in scores.per_class.items()
        if name in data.boxes
    ]


def headline(rows: list[ClassRow]) -> str:
    found, objects = sum(row.found for row in rows), sum(row.objects for row in rows)
    share = f" ({found / objects:.0%})" if objects else ""
    return f"The model found {found} of {objects} objects{share}."


def on_synthesis(metrics: RunMetrics, comparison: Comparison | None) -> str:
    gain: Difference | None = metrics.synthetic_gain
    tried, where = {arm: s.ap or 0 for arm, s in metrics.val.items()}, "validation photos"
    if comparison and comparison.recipe != metrics.recipe:
        comparison = None
    if comparison:
        tried = {name: arm.val_ap for name, arm in comparison.arms.items()}
        where = "test photos" if comparison.split == "test" else where
    best = max(sorted(tried.keys() & _ADDED.keys()), key=tried.__getitem__, default=None)
    if comparison and best:
        gain = next(d for d in comparison.differences if (d.arm, d.over) == (best, BASELINE))
    if not (gain and best):
        return "Synthetic images were not compared with real photos alone."
    answer = {"better": "helped", "worse": "did harm"}.get(
        in_words(gain), "made no clear difference"
    )
    return (
        f"Synthetic images {answer}. Adding {_ADDED[best]} changed AP by {gain.ap:+.3f} on the "
        f"{where}, and the choice of photos could make that anything "
        f"from {gain.low:+.3f} to {gain.high:+.3f}."
    )


def on_photos(rows: list[ClassRow]) -> str:
    """A class that was never trained on comes first, then the one that is missed most."""

    def need(row: ClassRow) -> tuple[bool, float, int]:
        return row.trained_on > 0, (row.found + 1) / (row.objects + 2), row.trained_on

    worst = min(rows, key=need)
    seen = f"The model missed {worst.objects - worst.found} of {worst.objects}"
    return (
        f"More photos are most needed of {worst.name}. "
        f"{seen if worst.objects else 'No held-out photo shows one'}, and it had "
        f"{worst.trained_on} to learn from."
    )


def cautions(rows: list[ClassRow], metrics: RunMetrics, data: DatasetSummary) -> list[str]:
    few = ", ".join(row.name for row in rows if row.objects < _FEW_OBJECTS)
    possible = {
        "There are no test photos. These figures are from the validation photos, on which the "
        "model and its thresholds were chosen, so they are too hopeful.": not metrics.test,
        "No photo shows a clear belt, so false alarms on one are unmeasured.": not data.negatives,
        f"Fewer than {_FEW_OBJECTS} objects of {few} were held out, so those are rough.": few,
    }
    return [text for text, holds in possible.items() if holds]
