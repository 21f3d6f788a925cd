"""How much of a difference in AP is the luck of the photos and of the seeds."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, computed_field

from coalray.detector.scores import Scores
from coalray.detector.scoring import Evaluation

_DRAWS = 500


class Resampled(NamedTuple):
    scores: Scores
    aps: NDArray[np.float64]
    """On each draw of the photos. The draws are the same for every model, which pairs them."""


class Difference(BaseModel):
    """A gain in AP, with its 95% interval."""

    ap: float
    low: float
    high: float

    @computed_field  # type: ignore[prop-decorator]
    @property
    def clear(self) -> bool:
        return self.low > 0 or self.high < 0


def resample(evaluation: Evaluation) -> Resampled:
    return Resampled(evaluation.scores(), evaluation.resampled_ap(_weights(evaluation.photos, 0)))


def difference(new: Sequence[Resampled], base: Sequence[Resampled]) -> Difference:
    """Of the means over seeds, which come in the same order. A draw picks photos and seeds anew."""
    gains = np.array([ours.aps - theirs.aps for ours, theirs in zip(new, base, strict=True)])
    low, high = np.quantile((gains.T * _weights(len(new), 1)).mean(axis=1), [0.025, 0.975])
    ours, theirs = (np.mean([one.scores.ap or 0 for one in arm]) for arm in (new, base))
    return Difference(ap=round(ours - theirs, 4), low=round(low, 4), high=round(high, 4))


def _weights(count: int, seed: int) -> NDArray[np.int64]:
    return np.random.default_rng(seed).multinomial(count, np.full(count, 1 / count), _DRAWS)
