"""The paired bootstrap (Efron, 1979), which tells a real gain in AP from the luck of the photos.

The photos are resampled with replacement many times, and both models are scored on each resample.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, computed_field

from coalray.evaluation.coco import Evaluation
from coalray.evaluation.scores import Scores
from coalray.evaluation.weighted_ap import resampled_ap

_RESAMPLES = 500
_INTERVAL_QUANTILES = (0.025, 0.975)


class Resampled(NamedTuple):
    scores: Scores
    aps: NDArray[np.float64]
    """The AP on each resample. Every model gets the same resamples, which makes them paired."""
    mask_aps: NDArray[np.float64] | None


class Difference(BaseModel):
    """A gain in AP, with its 95% interval from a paired bootstrap over the photos."""

    ap: float
    low: float
    high: float
    by_seed: list[float]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def clear(self) -> bool:
        """Whether the interval excludes zero and every seed agrees, as one seed can be lucky."""
        return min(self.low, *self.by_seed) > 0 or max(self.high, *self.by_seed) < 0


def resample_weights(photos: int) -> NDArray[np.int64]:
    """Return how often each photo counts in each resample, as (resamples, photos)."""
    return np.random.default_rng(0).multinomial(photos, np.full(photos, 1 / photos), _RESAMPLES)


def interval(gains: NDArray[np.float64]) -> tuple[float, float]:
    low, high = np.quantile(gains, _INTERVAL_QUANTILES).round(4).tolist()
    return low, high


def resample(evaluation: Evaluation) -> Resampled:
    """Score a model on all the photos, and on each resample of them."""
    weights = resample_weights(evaluation.photos)
    mask_aps = resampled_ap(evaluation.masks, weights) if evaluation.masks else None
    return Resampled(evaluation.scores(), resampled_ap(evaluation.boxes, weights), mask_aps)


def difference(new: Sequence[Resampled], base: Sequence[Resampled]) -> Difference:
    """Compare two models by their mean over seeds. Both list the seeds in the same order."""
    return _difference(
        [_Seed(seed.scores.ap or 0, seed.aps) for seed in new],
        [_Seed(seed.scores.ap or 0, seed.aps) for seed in base],
    )


def mask_difference(new: Sequence[Resampled], base: Sequence[Resampled]) -> Difference | None:
    """Compare them in the same way by mask AP, if every seed of both has one."""
    seeds = []
    for seed in (*new, *base):
        if seed.scores.masks is None or seed.mask_aps is None:
            return None
        seeds.append(_Seed(seed.scores.masks.ap or 0, seed.mask_aps))
    return _difference(seeds[: len(new)], seeds[len(new) :])


class _Seed(NamedTuple):
    ap: float
    resampled_aps: NDArray[np.float64]


def _difference(new: Sequence[_Seed], base: Sequence[_Seed]) -> Difference:
    pairs = list(zip(new, base, strict=True))
    resampled_gains = [ours.resampled_aps - theirs.resampled_aps for ours, theirs in pairs]
    low, high = interval(np.mean(resampled_gains, axis=0))
    gains = np.array([ours.ap - theirs.ap for ours, theirs in pairs])
    return Difference(ap=gains.mean().round(4), low=low, high=high, by_seed=gains.round(4).tolist())
