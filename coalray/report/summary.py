"""Summarises a run in sentences, for someone who will not read the tables."""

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
    """The number of its objects in the training photos."""
    ap: float | None


def class_rows(scores: Scores, data: DatasetSummary) -> list[ClassRow]:
    return [
        ClassRow(
            name=name,
            objects=row.objects,
            found=scores.confusion[name].found,
            false_alarms=scores.false_alarms(name),
            trained_on=data.by_split["train"].get(name, 0),
            ap=row.ap,
        )
        for name, row in scores.per_class.items()
        if name in data.boxes
    ]


def headline(rows: list[ClassRow]) -> str:
    found, objects = sum(row.found for row in rows), sum(row.objects for row in rows)
    percentage = f" ({found / objects:.0%})" if objects else ""
    return f"The model found {found} of {objects} objects{percentage}."


def on_synthesis(metrics: RunMetrics, comparison: Comparison | None) -> str:
    """Say whether synthetic images helped. A comparison with the run's settings is preferred."""
    gain: Difference | None
    if comparison and comparison.recipe == metrics.recipe:
        best = _best_synthetic_arm({name: arm.val_ap for name, arm in comparison.arms.items()})
        contrasts = {(row.arm, row.over): row for row in comparison.differences}
        gain = contrasts[best, BASELINE] if best else None
        where = "test photos" if comparison.split == "test" else "validation photos"
    else:
        best = _best_synthetic_arm({name: scores.ap or 0 for name, scores in metrics.val.items()})
        gain = metrics.synthetic_gain
        where = "validation photos"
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


def _best_synthetic_arm(ap_by_arm: dict[str, float]) -> str | None:
    synthetic = sorted(arm for arm in ap_by_arm if arm in _ADDED)
    return max(synthetic, key=lambda arm: ap_by_arm[arm], default=None)


def on_photos(rows: list[ClassRow]) -> str:
    """Name the class that most needs photos: one with none in training, or the most missed."""

    def rank(row: ClassRow) -> tuple[bool, float, int]:
        # Laplace smoothing keeps a class with one missed object from looking like the worst.
        recall = (row.found + 1) / (row.objects + 2)
        return row.trained_on > 0, recall, row.trained_on

    worst = min(rows, key=rank)
    if worst.objects:
        evidence = f"The model missed {worst.objects - worst.found} of {worst.objects}"
    else:
        evidence = "No held-out photo shows one"
    return (
        f"More photos are most needed of {worst.name}. "
        f"{evidence}, and it had {worst.trained_on} to learn from."
    )


def cautions(rows: list[ClassRow], metrics: RunMetrics, data: DatasetSummary) -> list[str]:
    """List the reasons why the report's figures may mislead."""
    sentences = []
    if not metrics.test:
        sentences.append(
            "There are no test photos. These figures are from the validation photos, on which the "
            "model and its thresholds were chosen, so they are too hopeful."
        )
    if not data.negatives:
        sentences.append("No photo shows a clear belt, so false alarms on one are unmeasured.")
    if metrics.unequal_steps:
        sentences.append(metrics.unequal_steps.replace("`", ""))
    rare = ", ".join(row.name for row in rows if row.objects < _FEW_OBJECTS)
    if rare:
        sentences.append(
            f"Fewer than {_FEW_OBJECTS} objects of {rare} were held out, so those are rough."
        )
    return sentences
