"""A model's scores on labelled photos, as they are stored and printed."""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import Literal

from pydantic import BaseModel, Field

ObjectSize = Literal["small", "medium", "large"]
SIZES: dict[ObjectSize, tuple[float, float]] = {
    "small": (0, 0.1),
    "medium": (0.1, 0.4),
    "large": (0.4, 1),
}
"""The TMRC-SSD paper's ranges for a box's area, as fractions of the photo's area."""
PIXEL_SIZES: dict[ObjectSize, tuple[float, float]] = {
    "small": (0, 32**2),
    "medium": (32**2, 96**2),
    "large": (96**2, math.inf),
}
"""COCO's ranges for the pixels inside an object's outline, or inside its box if it has none."""
STRAY_RECALL = 0.9
"""Stray boxes are counted at the highest threshold that finds this fraction of the objects."""


class AveragePrecision(BaseModel):
    objects: int
    ap50: float | None
    ap: float | None
    """The mean over IoUs from 0.50 to 0.95. Both APs are None if there is no object to find."""


def mean_ap(seeds: Sequence[AveragePrecision]) -> AveragePrecision:
    """Average the scores of several models on the same objects."""
    if not seeds[0].objects:
        return AveragePrecision(objects=0, ap50=None, ap=None)
    return AveragePrecision(
        objects=seeds[0].objects,
        ap50=round(fmean(seed.ap50 or 0 for seed in seeds), 4),
        ap=round(fmean(seed.ap or 0 for seed in seeds), 4),
    )


class MaskScores(AveragePrecision):
    """AP by the overlap of masks. Only the objects that have an outline count."""

    per_class: dict[str, AveragePrecision]


class StrayRates(BaseModel):
    """How many photos have a stray box, at some thresholds."""

    photos: int
    photo_rate: float | None
    clear_photos: int
    """The clear photos that fire, since any box on one is stray."""
    clear_photo_rate: float | None
    """It is None if no photo is clear."""


class StrayBoxes(BaseModel):
    """A stray box has under a tenth of its area on any labelled object or ignored region."""

    clear_photos: int
    """The photos that have no label at all."""
    highest_recall: float | None
    """The fraction of objects that a box of any class and any confidence finds, at IoU 0.3."""
    threshold: float | None
    """The highest one that finds 90% of the objects in that way, or None if none does."""
    at_90_found: StrayRates | None
    at_own_thresholds: StrayRates


class ClassConfusion(BaseModel):
    """One class's row of the confusion matrix, at its threshold and an IoU of 0.5."""

    threshold: float | None
    """It is None for a class that the model does not know."""
    found: int = 0
    taken_for: dict[str, int] = {}
    """The objects that were detected only as another class, counted by that class."""
    missed: int = 0
    """The objects that were not detected as any class."""
    false_alarms: int = 0
    """The detections of this class that match no object, or one that was already matched."""


FalseAlarmKind = Literal["stray", "loose", "doubled", "wrong_class"]


class FalseAlarms(BaseModel):
    """One class's detections that found no object of it, by where they lie."""

    stray: int = 0
    """These lie on no labelled object, so only they would stop the belt for nothing."""
    loose: int = 0
    """These lie on a labelled object, but with an IoU under 0.5."""
    doubled: int = 0
    """These fit an object that a more confident detection has found."""
    wrong_class: int = 0
    """These fit an object of another class."""


class FilmAlarm(BaseModel):
    """An alarm on clear film, or the most confident box on a clear photo."""

    file: str
    time: float | None
    """The seconds into the film. It is None for a photo that has no clock."""
    label: str
    confidence: float
    box: tuple[float, float, float, float]


class ClearFilmScores(BaseModel):
    """What a model does on film that its user declares clear. Each bound has 90% certainty."""

    seconds: float
    """The time that the tracker examined."""
    alarms: int
    per_class: dict[str, int]
    per_hour: float | None
    """It and its bound are None if no film has a clock."""
    per_hour_at_most: float | None
    photos: int
    """The photos that have no clock, and so were examined one by one."""
    photos_that_fire: int
    photo_rate_at_most: float | None
    trained_on: list[str]
    """The clips that the model has trained on. Those stretches of them were left out."""
    trained_seconds: float
    """How long the stretches are."""
    still_seconds: float
    """How long the picture stood still. That is not a part of `seconds`."""
    chosen_on: list[str]
    """The clips that helped to choose the model or its thresholds."""
    events: list[FilmAlarm]


class Scores(AveragePrecision):
    photos: int
    per_class: dict[str, AveragePrecision]
    per_size: dict[ObjectSize, AveragePrecision]
    confusion: dict[str, ClassConfusion]
    per_pixel_size: dict[ObjectSize, AveragePrecision] = {}
    masks: MaskScores | None = None
    """It is None unless the model draws outlines and some of the objects have them."""
    stray_boxes: StrayBoxes | None = None
    """It is None in the scores that an earlier release stored."""
    false_alarm_kinds: dict[str, FalseAlarms] = {}
    """Each class's false alarms at its threshold, by kind. They add up to `false_alarms`."""
    clear_film: ClearFilmScores | None = Field(default=None, exclude_if=lambda film: film is None)
    """Only `evaluate --clear` measures this."""

    def false_alarms(self, name: str) -> int:
        """Count a class's false alarms, including its detections on objects of other classes."""
        misnamed = sum(row.taken_for.get(name, 0) for row in self.confusion.values())
        return self.confusion[name].false_alarms + misnamed
