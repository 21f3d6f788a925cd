"""Summarises a run in sentences, for someone who will not read the tables."""

import math
from typing import NamedTuple

from coalray.data.index import DatasetSummary
from coalray.evaluation.bootstrap import Difference
from coalray.evaluation.scores import Scores
from coalray.gan.metrics.quality import Quality
from coalray.report.results import BASELINE, Comparison, RunMetrics, in_words

_FEW_OBJECTS = 10
"""A class's scores are rough if fewer of its objects were held out."""
_FEW_EXAMPLES = 30
"""If it also has fewer objects than this in training, finding them all does not prove it learnt."""
_FEW_CLEAR_PHOTOS = 10
_LEAST_RECALL = 0.05
"""A generator below this covers almost none of its class. Noise has a recall of zero."""
_EFFECTS = {"better": "helped", "worse": "did harm"}
_ADDED = {
    "paste": "pasted cut-outs",
    "gan": "generated objects",
    "paste+gan": "pasted cut-outs and generated objects",
}


class ClassSummary(NamedTuple):
    name: str
    objects: int
    found: int
    trained_on: int
    """The number of its objects in the training photos."""
    ap: float | None


def class_rows(scores: Scores, data: DatasetSummary) -> list[ClassSummary]:
    return [
        ClassSummary(
            name=name,
            objects=row.objects,
            found=scores.confusion[name].found,
            trained_on=data.by_split["train"].get(name, 0),
            ap=row.ap,
        )
        for name, row in scores.per_class.items()
        if name in data.boxes
    ]


def headline(rows: list[ClassSummary]) -> str:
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
        return (
            "Synthetic images were not compared with real photos alone. "
            'To compare them, run "coalray compare".'
        )
    answer = _EFFECTS.get(in_words(gain), "made no clear difference")
    return (
        f"Synthetic images {answer}. Adding {_ADDED[best]} changed AP by {gain.ap:+z.3f} on the "
        f"{where}, and the choice of photos could make that anything "
        f"from {gain.low:+z.3f} to {gain.high:+z.3f}."
    )


def _best_synthetic_arm(ap_by_arm: dict[str, float]) -> str | None:
    synthetic = sorted(arm for arm in ap_by_arm if arm in _ADDED)
    return max(synthetic, key=lambda arm: ap_by_arm[arm], default=None)


def on_photos(rows: list[ClassSummary]) -> str:
    """Name the class that more photos would help most, among those that leave room for it."""
    candidates = [row for row in rows if row.found < row.objects or _is_unproven(row)]
    if not candidates:
        return (
            "These photos do not show which class needs more, since the model found every object."
        )
    row = max(candidates, key=_need_for_photos)
    learnt = f"it had {row.trained_on} to learn from"
    if not row.objects:
        evidence = "No held-out photo shows one"
    elif row.found < row.objects:
        evidence = f"The model found {row.found} of {row.objects}"
    else:
        return (
            f"Too few photos show {row.name} to tell whether more would help. The model found "
            f"{row.found} of {row.objects}, but {learnt}."
        )
    return f"More photos of {row.name} would help most. {evidence}, and {learnt}."


def _is_unproven(row: ClassSummary) -> bool:
    return row.objects < _FEW_OBJECTS and row.trained_on < _FEW_EXAMPLES


def _need_for_photos(row: ClassSummary) -> float:
    """Weigh a class's miss rate by its rarity, since a photo adds less the more there are."""
    if not row.trained_on:
        return math.inf
    # Laplace smoothing keeps a class with one missed object from looking like the worst.
    miss_rate = (row.objects - row.found + 1) / (row.objects + 2)
    return miss_rate / math.sqrt(row.trained_on)


class GeneratorVerdict(NamedTuple):
    word: str
    reason: str
    is_good: bool = False


def on_generator(quality: Quality) -> GeneratorVerdict:
    """Judge a generator. Passing the run's checks is not enough to be called good."""
    if quality.fault:
        return GeneratorVerdict("Failed", f"It {quality.fault}, so its images are not used.")
    recall = quality.generated.recall
    if recall < _LEAST_RECALL:
        return GeneratorVerdict(
            "Poor",
            f"Its images cover almost none of the real examples: its recall is {recall:.2f}. "
            "A run still uses them. Give it more steps or more examples.",
        )
    if quality.blurred_kid is None:
        return GeneratorVerdict(
            "Unproven",
            "Its images are varied, and few or none are copies. Whether they look like the real "
            "ones was not tested, so compare them by eye.",
        )
    reason = "Its images resemble the real examples and are varied, and few or none are copies."
    return GeneratorVerdict("Passed", reason, is_good=True)


def cautions(rows: list[ClassSummary], metrics: RunMetrics, scores: Scores) -> list[str]:
    """List the reasons why the report's figures may mislead."""
    sentences = []
    if not metrics.test:
        sentences.append(
            "There are no test photos. These figures are from the validation photos, on which the "
            "model and its thresholds were chosen, so they are too hopeful."
        )
    split = "test" if metrics.test else "validation"
    clear_photos = scores.stray_boxes.clear_photos if scores.stray_boxes else 0
    if not clear_photos:
        sentences.append(
            f"No {split} photo shows a clear belt, so false alarms on one are unmeasured."
        )
    elif clear_photos < _FEW_CLEAR_PHOTOS:
        sentences.append(
            f"A clear belt appears in only {clear_photos} of the {split} photos. That is too few "
            "to measure how often a clear belt raises a false alarm."
        )
    if metrics.unequal_steps:
        sentences.append(metrics.unequal_steps.replace("`", ""))
    rare = ", ".join(row.name for row in rows if row.objects < _FEW_OBJECTS)
    if rare:
        sentences.append(
            f"Fewer than {_FEW_OBJECTS} objects of {rare} were held out, so their figures are "
            "rough."
        )
    return sentences
