import numpy as np
import pytest

from coalray.evaluation.alarm_rates import (
    HOUR,
    alarms_allowed,
    fraction_at_most,
    per_hour_at_most,
    seconds_needed,
)


@pytest.mark.parametrize("alarms, bound", [(0, 2.303), (1, 3.890), (10, 15.41), (100, 114.07)])
def test_the_poisson_bound_is_that_of_the_tables(alarms, bound):
    assert per_hour_at_most(alarms, 2 * HOUR) == pytest.approx(bound / 2, rel=1e-3)
    assert alarms_allowed(1.002 * bound, HOUR) == alarms
    assert alarms_allowed(0.998 * bound, HOUR) == alarms - 1


@pytest.mark.parametrize("fired, photos, bound", [(0, 22, 0.0994), (1, 10, 0.3368), (5, 5, 1)])
def test_the_binomial_bound_is_that_of_the_tables(fired, photos, bound):
    assert fraction_at_most(fired, photos) == pytest.approx(bound, rel=1e-3)


def test_a_rate_just_over_the_budget_passes_at_most_once_in_ten():
    alarms = np.random.default_rng(0).poisson(1.01 * 40, 5000)
    assert 0.05 < np.mean(alarms <= alarms_allowed(1, 40 * HOUR)) <= 0.1


def test_more_film_is_needed_the_nearer_the_rate_is_to_the_budget():
    assert seconds_needed(1) == pytest.approx(2.303 * HOUR, rel=1e-3)
    needed = seconds_needed(1, true_per_hour=0.5)
    assert needed > 4 * HOUR
    assert alarms_allowed(1.0001, needed) >= 0.5 * needed / HOUR
    assert seconds_needed(1, true_per_hour=1) is None
    assert seconds_needed(1e-6, true_per_hour=500) is None
