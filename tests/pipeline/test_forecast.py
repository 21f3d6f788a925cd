import time
from types import SimpleNamespace

import pytest

from coalray.errors import UserError
from coalray.pipeline.planning.forecast import Paces, Work, deadlines, fit_steps, timeline
from coalray.training.job import Pace

PACES = Paces(generator=Pace(1, 0.1), real=Pace(2, 0.2), mixed=Pace(2, 0.125), start=7)


def job(title, after=None, pool=()):
    return SimpleNamespace(title=title, folder=title, start=after, spec=SimpleNamespace(pool=pool))


def work(generators, slots):
    jobs = [job(f"class {n}") for n in range(generators)]
    real = SimpleNamespace(title="real")
    return Work(jobs, real, True, slots, 1000, 1, 20, 30, later=["mixed"])


@pytest.mark.parametrize("generators, slots", [(5, 2), (4, 2), (6, 1), (6, 7), (20, 3), (0, 2)])
def test_the_steps_fill_the_budget_and_stay_inside_it(generators, slots):
    steps = fit_steps(work(generators, slots), PACES, 1200, {})
    assert 1150 < timeline(work(generators, slots), PACES, steps)[1] < 1200
    latest = max(deadlines(work(generators, slots), PACES, steps, {}, 1200).values())
    assert 1190 < latest - time.time() < 1260


def test_the_timeline_follows_the_queue():
    short, long = (
        timeline(work(5, 2), PACES, {"generator.steps": 2 * n, "detector.steps": n})[1]
        for n in (500, 1000)
    )
    # 100 s more for each of six trainers, in three rounds of two, and 62.5 s for the last detector.
    assert long - short == pytest.approx(1.2 * 3 * 100 + 62.5)


def test_classes_wait_for_the_generator_that_they_start_from():
    jobs = [job("all", pool=("a", "b")), job("a", after="all"), job("b", after="all")]
    pooled = Work(jobs, None, False, 6, 0, 0, 0, 0, shared_steps=1)
    (shared, a, b), _ = timeline(pooled, PACES, {"generator.steps": 1000})
    assert (shared, a - shared, b - shared) == pytest.approx((22 + 240, 25.5 + 120, 25.5 + 120))


def test_a_count_that_the_user_set_is_kept_and_the_other_takes_the_rest():
    free = fit_steps(work(5, 2), PACES, 1200, {})
    fixed = fit_steps(work(5, 2), PACES, 1200, {"generator.steps": 100})
    assert list(fixed) == ["detector.steps"]
    late = deadlines(work(5, 2), PACES, fixed, {"generator.steps": 100}, 1200)
    assert list(late) == ["real", "mixed"]
    assert fixed["detector.steps"] > 1.2 * free["detector.steps"]


def test_a_comparisons_detectors_share_the_budget():
    def steps(detectors):
        later = Work([], None, False, 2, 0, 2, 0, 0, later=["arm"] * detectors)
        paces = Paces(Pace(0, 0), Pace(0, 0), Pace(0, 0.5), start=0)
        return fit_steps(later, paces, 3000, {})["detector.steps"]

    assert (steps(4), steps(15)) == pytest.approx((2910 / 2 / 0.6, 2910 / 8 / 0.6), rel=0.01)


def test_a_budget_that_nothing_fits_in_says_how_much_to_add():
    with pytest.raises(UserError, match="Add at least 3"):
        fit_steps(work(5, 2), PACES, 30, {})
