"""A confidence threshold for each class, from how the model did on validation."""

import math
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel

from coalray.errors import UserError

LEVELS = np.arange(1, 100) / 100
"""The thresholds that are considered."""
CERTAINTY = 0.9
_UNINFORMED = 0.5
_PRIOR_OBJECTS = 10
"""All classes together count for so many of a class's own objects, which steadies a rare one."""
_SMOOTHING = np.array([1, 2, 3, 4, 5, 4, 3, 2, 1]) / 25


class Curve(BaseModel):
    """One class's detections at IoU 0.5, counted at each threshold from 0.01 to 0.99."""

    objects: int
    hits: list[int]
    false_alarms: list[int]


class OperatingPoint(NamedTuple):
    threshold: float
    missed: int
    objects: int
    false_alarms_per_100: float


class Calibration(BaseModel):
    photos: int
    curves: dict[str, Curve]

    def balanced(self) -> dict[str, float]:
        """By class, the threshold with the best F1."""
        counts = {
            name: np.array([curve.hits, curve.false_alarms, [curve.objects] * len(LEVELS)])
            for name, curve in self.curves.items()
        }
        pooled = np.sum(list(counts.values()), axis=0)
        if not pooled[0].any():
            return dict.fromkeys(counts, _UNINFORMED)
        thresholds = {}
        for name, own in counts.items():
            hits, false_alarms, objects = own + pooled * _PRIOR_OBJECTS / pooled[2]
            f1 = np.convolve(2 * hits / (hits + false_alarms + objects), _SMOOTHING, "same")
            best = LEVELS[f1 >= f1.max() - 1e-9]
            thresholds[name] = float(best[len(best) // 2])
        return thresholds

    def at(self, name: str, threshold: float) -> OperatingPoint:
        curve, level = self.curves[name], int(np.abs(LEVELS - threshold).argmin())
        price = 100 * curve.false_alarms[level] / self.photos
        return OperatingPoint(threshold, curve.objects - curve.hits[level], curve.objects, price)

    def missing_at_most(self, name: str, share: float) -> float:
        """The highest threshold that keeps to it on new photos like these, with `CERTAINTY`."""
        curve, promise = self.curves[name], f"to promise a miss rate of {100 * share:g}%"
        if (allowed := _misses_allowed(curve.objects, share)) < 0:
            needed = math.ceil(math.log(1 - CERTAINTY) / math.log1p(-share))
            raise UserError(
                f"Validation has {curve.objects} {name} objects, too few {promise}. "
                f"That takes at least {needed}."
            )
        if not (enough := LEVELS[curve.objects - np.array(curve.hits) <= allowed]).size:
            raise UserError(
                f"At any threshold the model misses {curve.objects - curve.hits[0]} of "
                f"{curve.objects} {name} objects on validation, and may miss only {allowed} "
                f"{promise}. Train for longer or on more photos, or allow more misses."
            )
        return float(enough[-1])


def _misses_allowed(objects: int, share: float) -> int:
    """The most misses that a true rate of `share` would rarely come down to. -1 if not even 0."""
    chance = 0.0
    for misses in range(objects + 1):
        ways = (
            math.lgamma(objects + 1) - math.lgamma(misses + 1) - math.lgamma(objects - misses + 1)
        )
        chance += math.exp(
            ways + misses * math.log(share) + (objects - misses) * math.log1p(-share)
        )
        if chance > 1 - CERTAINTY:
            break
    return misses - 1
