"""Choosing a confidence threshold for each class from the model's results on validation."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from coalray.errors import UserError

LEVELS = np.arange(1, 100) / 100
"""The thresholds that are considered."""
CERTAINTY = 0.9
"""The confidence level at which a miss rate or a rate of false alarms is promised."""
DEFAULT_THRESHOLD = 0.5
"""The threshold of a model that has not been validated, or that found nothing."""
LEAST_OBJECTS = 5
"""A class with fewer validation objects gets the threshold of all classes together."""
_PRIOR_OBJECTS = 10
"""All classes' results are added to each class's as this many objects, to steady a rare one."""
_SMOOTHING_KERNEL = np.array([1, 2, 3, 4, 5, 4, 3, 2, 1]) / 25
_F1_TOLERANCE = 1e-9


class Curve(BaseModel):
    """One class's detections at an IoU of 0.5, counted at each threshold from 0.01 to 0.99."""

    objects: int
    hits: list[int]
    false_alarms: list[int]


class OperatingPoint(NamedTuple):
    """How a class fared on validation at one threshold."""

    threshold: float
    missed: int
    objects: int
    false_alarms_per_100: float
    """The false alarms in a hundred photos."""


class Calibration(BaseModel):
    """Every class's curve on validation, from which thresholds are chosen without the photos."""

    photos: int
    curves: dict[str, Curve]

    def balanced(self) -> dict[str, float]:
        """Choose for each class the threshold with the best F1."""
        counts = {name: _counts(curve) for name, curve in self.curves.items()}
        pooled = np.sum(list(counts.values()), axis=0)
        pooled_hits, _, pooled_objects = pooled
        if not pooled_hits.any():
            return dict.fromkeys(counts, DEFAULT_THRESHOLD)
        prior = pooled * _PRIOR_OBJECTS / pooled_objects
        return {
            name: _best_f1_threshold(
                own + prior if self.curves[name].objects >= LEAST_OBJECTS else prior
            )
            for name, own in counts.items()
        }

    def is_balanced(self, thresholds: dict[str, float]) -> bool:
        """Tell whether these are the thresholds that training chooses.

        Classes with too few objects are passed over, because format 1 had another rule for them.
        """
        return all(
            thresholds[name] == threshold
            for name, threshold in self.balanced().items()
            if self.curves[name].objects >= LEAST_OBJECTS
        )

    def at(self, name: str, threshold: float) -> OperatingPoint:
        """Look up a class's results at the level that is nearest to the threshold."""
        curve = self.curves[name]
        level = int(np.abs(LEVELS - threshold).argmin())
        return OperatingPoint(
            threshold=threshold,
            missed=curve.objects - curve.hits[level],
            objects=curve.objects,
            false_alarms_per_100=100 * curve.false_alarms[level] / self.photos,
        )

    def missing_at_most(self, name: str, miss_rate: float) -> float:
        """Find the highest threshold that keeps to a miss rate on new photos, with `CERTAINTY`."""
        curve = self.curves[name]
        promise = f"to promise a miss rate of {100 * miss_rate:g}%"
        allowed = _misses_allowed(curve.objects, miss_rate)
        if allowed < 0:
            needed = math.ceil(math.log(1 - CERTAINTY) / math.log1p(-miss_rate))
            raise UserError(
                f"Validation has {curve.objects} {name} objects, too few {promise}. "
                f"That takes at least {needed}."
            )
        misses = curve.objects - np.array(curve.hits)
        safe_levels = LEVELS[misses <= allowed]
        if not safe_levels.size:
            raise UserError(
                f"At any threshold the model misses {misses[0]} of "
                f"{curve.objects} {name} objects on validation, and may miss only {allowed} "
                f"{promise}. Train for longer or on more photos, or allow more misses."
            )
        return float(safe_levels[-1])


def _counts(curve: Curve) -> NDArray[np.int64]:
    """Stack the hits, false alarms and objects as three rows of one value for each level."""
    return np.array([curve.hits, curve.false_alarms, np.full(len(LEVELS), curve.objects)])


def _best_f1_threshold(counts: NDArray[np.float64]) -> float:
    """Return the middle one of the levels at which the smoothed F1 is highest."""
    hits, false_alarms, objects = counts
    f1 = 2 * hits / (hits + false_alarms + objects)
    smoothed = np.convolve(f1, _SMOOTHING_KERNEL, "same")
    best = LEVELS[smoothed >= smoothed.max() - _F1_TOLERANCE]
    return float(best[len(best) // 2])


def _misses_allowed(objects: int, miss_rate: float) -> int:
    """Find the most misses that still show the true rate to be lower, or -1 if even 0 would not.

    This is a one-sided binomial test: at a true rate of `miss_rate`, so few misses would occur with
    a probability of at most 1 - `CERTAINTY`.
    """
    cumulative_probability = 0.0
    for misses in range(objects + 1):
        cumulative_probability += binomial_probability(misses, objects, miss_rate)
        if cumulative_probability > 1 - CERTAINTY:
            break
    return misses - 1


def binomial_probability(events: int, trials: int, rate: float) -> float:
    # Logarithms keep the binomial coefficient of thousands of trials from overflowing.
    others = trials - events
    log_coefficient = math.lgamma(trials + 1) - math.lgamma(events + 1) - math.lgamma(others + 1)
    return math.exp(log_coefficient + events * math.log(rate) + others * math.log1p(-rate))
