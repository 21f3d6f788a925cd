"""How much of a difference in AP is the luck of the photos and of the seeds."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, computed_field

from coalray.evaluation.coco import Evaluation
from coalray.evaluation.scores import Scores

_DRAWS = 500


class Resampled(NamedTuple):
    scores: Scores
    aps: NDArray[np.float64]
    """On each draw of the photos. The draws are the same for every model, which pairs them."""


class Difference(BaseModel):
    """A gain in AP, with its 95% interval from a paired bootstrap over the photos."""

    ap: float
    low: float
    high: float
    by_seed: list[float]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def clear(self) -> bool:
        """The interval knows nothing of a lucky seed, so every seed must agree with it."""
        return min(self.low, *self.by_seed) > 0 or max(self.high, *self.by_seed) < 0


def resample(evaluation: Evaluation) -> Resampled:
    count = evaluation.photos
    weights = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), _DRAWS)
    return Resampled(evaluation.scores(), evaluation.resampled_ap(weights))


def difference(new: Sequence[Resampled], base: Sequence[Resampled]) -> Difference:
    """Of the means over seeds, which come in the same order."""
    pairs = list(zip(new, base, strict=True))
    drawn = np.mean([ours.aps - theirs.aps for ours, theirs in pairs], axis=0)
    low, high = np.quantile(drawn, [0.025, 0.975]).round(4)
    gains = np.array([(ours.scores.ap or 0) - (theirs.scores.ap or 0) for ours, theirs in pairs])
    return Difference(ap=gains.mean().round(4), low=low, high=high, by_seed=gains.round(4).tolist())
