from types import SimpleNamespace

import pytest

from coalray.pipeline.minutes.timetable import Timetable


def job(name, *dependencies):
    return SimpleNamespace(id=name, dependencies=dependencies, timed=True)


def play(monkeypatch, jobs, turns, slots, late_by=None, exact=()):
    """Run the queue on a made clock, and return when each job began and ended."""
    now, waiting, running, times = [0.0], list(jobs), [], {}
    monkeypatch.setattr(
        "coalray.pipeline.minutes.timetable.time", SimpleNamespace(monotonic=lambda: now[0])
    )
    timetable = Timetable(800, slots, turns, dict.fromkeys(turns, 0), exact=frozenset(exact))
    while waiting or running:
        unfinished = {one.id for one in waiting + running}
        ready = [one for one in waiting if unfinished.isdisjoint(one.dependencies)]
        for one in ready[: slots - len(running)]:
            waiting.remove(one)
            seconds = timetable.seconds_for(one, running, waiting)
            times[one.id] = now[0], now[0] + seconds + (late_by or {}).get(one.id, 0)
            running.append(one)
        running.sort(key=lambda one: times[one.id][1])
        now[0] = times[running.pop(0).id][1]
    return times


def the_demo():
    classes = [job(name, "pool") for name in "abcde"]
    jobs = [job("detector"), job("pool"), job("multi"), *classes]
    return jobs, {one.id: 1 for one in jobs} | {"detector": 5, "pool": 5}


def test_jobs_get_their_turns_and_no_slot_stands_idle(monkeypatch):
    times = play(monkeypatch, *the_demo(), slots=2)
    lengths = {name: end - start for name, (start, end) in times.items()}
    assert lengths == pytest.approx(
        {"detector": 500, "pool": 500, "multi": 100} | dict.fromkeys("abcde", 100), abs=0.01
    )


def test_a_job_that_overruns_shortens_the_later_ones_and_not_the_end(monkeypatch):
    times = play(monkeypatch, *the_demo(), slots=2, late_by={"pool": 90})
    assert max(end for _, end in times.values()) == pytest.approx(800, abs=0.01)
    assert all(60 < times[name][1] - times[name][0] < 150 for name in "abcde")
    assert min(times[name][0] for name in "abcde") >= times["pool"][1]


def test_with_a_slot_for_each_job_all_but_an_exact_one_last_to_the_end(monkeypatch):
    jobs, turns = [job("long"), job("exact"), job("short")], {"long": 2, "exact": 1, "short": 1}
    times = play(monkeypatch, jobs, turns, slots=3, exact=["exact"])
    assert [round(end) for _, end in times.values()] == [800, 400, 800]


def test_a_job_with_a_number_of_steps_gets_no_time():
    fixed = SimpleNamespace(id="fixed", timed=False)
    assert Timetable(800, 1, {"fixed": 1}, {"fixed": 0}).seconds_for(fixed, [], []) is None
