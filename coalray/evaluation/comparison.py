"""Two models on the same photos: their difference in AP, and whether one has got worse."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from statistics import fmean
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from coalray.data.detections import Detections
from coalray.data.sample import Instance, class_key
from coalray.evaluation.bootstrap import interval, resample_weights
from coalray.evaluation.coco import Evaluation
from coalray.evaluation.cocoeval import CocoResults
from coalray.evaluation.thresholds import DEFAULT_THRESHOLD
from coalray.evaluation.weighted_ap import resampled_ap_by_class

_MIN_LOSS = 0.02
"""A class's AP differs by about this much between two seeds, however many objects it has."""


class Predictions(NamedTuple):
    classes: Sequence[str]
    """The classes that the model knows."""
    detections: Sequence[Detections]


class Change(BaseModel):
    """A model's AP beside another's, with the 95% interval of the first minus the second."""

    objects: int
    ap: float
    other_ap: float
    low: float
    high: float

    @property
    def is_lost(self) -> bool:
        """Whether the first model is worse by more than noise.

        The bootstrap sees no noise among one or two objects, so the loss must also be worth half
        an object.
        """
        half_an_object = 0.5 / self.objects
        return self.high < 0 and self.other_ap - self.ap > max(_MIN_LOSS, half_an_object)


class Changes(BaseModel):
    overall: Change
    """The mean over the other model's classes, so that a new class cannot hide a loss."""
    per_class: dict[str, Change]
    """The classes that have objects. A model that does not know one scores 0 on it."""


class ModelComparison(Changes):
    """The changes in box AP, which decide what goes live, and those in mask AP."""

    photos: int
    masks: Changes | None = None
    """It is None unless both models draw outlines and some of the objects have them."""
    forgotten: list[str]
    """The classes that only the other model knows."""

    def regressions(self) -> list[str]:
        """Say, in phrases, each way in which the first model is worse than the other."""
        phrases = []
        if self.overall.ap < self.overall.other_ap:
            phrases.append(f"has AP {self.overall.ap:.3f} against {self.overall.other_ap:.3f}")
        lost = [
            f"{name} ({change.ap:.3f} against {change.other_ap:.3f})"
            for name, change in self.per_class.items()
            if change.is_lost and name not in self.forgotten
        ]
        if lost:
            phrases.append(f"is clearly worse at {', '.join(lost)}")
        if self.forgotten:
            phrases.append(f"does not know {', '.join(self.forgotten)}")
        return phrases


def compare_models(
    truth: Sequence[Sequence[Instance]], model: Predictions, other: Predictions
) -> ModelComparison:
    """Compare by a paired bootstrap over the photos, which must hold an object.

    Classes are matched by name, whatever their case or spacing.
    """
    labelled = [item.label for items in truth for item in items]
    names = {class_key(name): name for name in (*other.classes, *model.classes, *labelled)}
    truth = [[replace(i, label=names[class_key(i.label)]) for i in items] for items in truth]
    ours, theirs = (_evaluate(truth, predictions, names) for predictions in (model, other))
    weights = resample_weights(len(truth))
    other_classes = {names[class_key(name)] for name in other.classes}
    masks = None
    if ours.masks and theirs.masks:
        masks = _changes(ours.masks, theirs.masks, other_classes, weights)
    known = {class_key(name) for name in model.classes}
    return ModelComparison(
        **dict(_changes(ours.boxes, theirs.boxes, other_classes, weights)),
        photos=len(truth),
        masks=masks,
        forgotten=[names[class_key(n)] for n in other.classes if class_key(n) not in known],
    )


def _changes(
    ours: CocoResults,
    theirs: CocoResults,
    other_classes: Collection[str],
    weights: NDArray[np.int64],
) -> Changes:
    gains = resampled_ap_by_class(ours, weights) - resampled_ap_by_class(theirs, weights)
    other_rows = theirs.per_class()
    per_class = {}
    for (name, row), resampled in zip(ours.per_class().items(), gains, strict=True):
        if row.objects:
            per_class[name] = _change(row.objects, row.ap, other_rows[name].ap, resampled)
    counted = [name for name in per_class if name in other_classes] or list(per_class)
    rows = [ours.classes.index(name) for name in counted]
    overall = _change(
        sum(per_class[name].objects for name in counted),
        round(fmean(per_class[name].ap for name in counted), 4),
        round(fmean(per_class[name].other_ap for name in counted), 4),
        np.ma.masked_invalid(gains[rows]).mean(axis=0).filled(np.nan),
    )
    return Changes(overall=overall, per_class=per_class)


def _evaluate(
    truth: Sequence[Sequence[Instance]], predictions: Predictions, names: dict[str, str]
) -> Evaluation:
    """Evaluate a model over the classes of both models, in their common spelling."""
    respelt = []
    for found in predictions.detections:
        items = [
            item.model_copy(update={"label": names[class_key(item.label)]})
            for item in found.predictions
        ]
        respelt.append(Detections(image=found.image, predictions=items))
    return Evaluation(truth, respelt, dict.fromkeys(names.values(), DEFAULT_THRESHOLD))


def _change(
    objects: int, ap: float | None, other_ap: float | None, gains: NDArray[np.float64]
) -> Change:
    low, high = interval(gains[~np.isnan(gains)])  # A resample may hold no object of the class.
    return Change(objects=objects, ap=ap or 0, other_ap=other_ap or 0, low=low, high=high)
