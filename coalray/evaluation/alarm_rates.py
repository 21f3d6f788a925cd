"""Upper bounds on how often false alarms come, and how much clear film a promise takes.

Alarms in time are taken to be a Poisson process, with the exact one-sided bound of Garwood (1936).
Photos that fire are taken to be binomial, with that of Clopper and Pearson (1934).
"""

import math
from collections.abc import Callable

from coalray.evaluation.thresholds import CERTAINTY, binomial_probability

HOUR = 3600
_BISECTIONS = 50
_MAX_ALARMS_WAITED_FOR = 1000
"""A rate so near to the budget that more alarms would be needed to show it counts as over it."""


def per_hour_at_most(alarms: int, seconds: float) -> float:
    """Bound the true rate, with `CERTAINTY`, after so many alarms in so long."""
    far_too_many = 10 * (alarms + 1)
    expected = _upper_bound(lambda mean: _poisson_cdf(alarms, mean), far_too_many)
    return expected * HOUR / seconds


def fraction_at_most(fired: int, photos: int) -> float:
    """Bound the true fraction of photos that fire, with `CERTAINTY`."""

    def cdf(rate: float) -> float:
        return sum(binomial_probability(count, photos, rate) for count in range(fired + 1))

    return _upper_bound(cdf, 1)


def alarms_allowed(per_hour: float, seconds: float) -> int:
    """Find the most alarms that still show the true rate to be lower, or -1 if even 0 would not."""
    expected = per_hour * seconds / HOUR
    alarms, cumulative_probability = -1, 0.0
    while cumulative_probability <= 1 - CERTAINTY:
        alarms += 1
        cumulative_probability += _poisson_probability(alarms, expected)
    return alarms - 1


def seconds_needed(per_hour: float, true_per_hour: float = 0) -> float | None:
    """Find how much film shows a rate to be under `per_hour`, or None if no amount would."""
    # Each round allows for the alarms that would come in the time that the last round asked for.
    alarms = 0
    while alarms <= _MAX_ALARMS_WAITED_FOR:
        seconds = HOUR * per_hour_at_most(alarms, HOUR) / per_hour
        expected = math.ceil(true_per_hour * seconds / HOUR)
        if expected <= alarms:
            return seconds
        alarms = expected
    return None


def _upper_bound(cdf: Callable[[float], float], high: float) -> float:
    """Bisect for the parameter, up to `high`, at which `cdf` has fallen to 1 - `CERTAINTY`.

    `cdf` gives the probability of the observed count or a lower one.
    """
    low = 0.0
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        if cdf(middle) > 1 - CERTAINTY:
            low = middle
        else:
            high = middle
    return high


def _poisson_cdf(events: int, mean: float) -> float:
    return sum(_poisson_probability(count, mean) for count in range(events + 1))


def _poisson_probability(events: int, mean: float) -> float:
    return math.exp(events * math.log(mean) - mean - math.lgamma(events + 1))
