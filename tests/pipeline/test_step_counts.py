from dataclasses import replace
from types import SimpleNamespace

import pytest

from coalray.config.overrides import resolve
from coalray.pipeline.display import Display
from coalray.pipeline.plan import Plan
from coalray.pipeline.planning.forecast import Paces
from coalray.pipeline.planning.step_counts import StepCounts
from coalray.pipeline.request import Request
from coalray.pipeline.sweep import Sweep
from coalray.store.address import open_folder
from coalray.training.job import Pace


@pytest.fixture
def command(demo_index, tmp_path):
    """Gives the step counts of a command, after all the commands before it in one run folder."""
    past, out, pace = [], open_folder(tmp_path), [0.1]

    def measure(*_):
        pace[0] *= 1.05  # no two timings are the same
        return Paces(*[Pace(1, pace[0])] * 3, start=5)

    backend = SimpleNamespace(measure=measure, slots=lambda *_: 2)

    def run(minutes, goal="model", preset="smoke", finish=True, **overrides):
        request = Request(out, out, goal, preset, overrides, minutes)
        counts = StepCounts(request, preset, "dataset", past)
        plan = Plan(out, demo_index, resolve(preset, counts.steps | overrides), goal=goal)
        if counts.missing and goal == "sweep":
            counts.make_for_sweep(Sweep(plan), backend, Display())
            past[:] = counts.budgets
        if goal == "sweep":
            return counts.steps["sweep.steps"]
        if counts.missing:
            counts.make(plan, backend, Display())
        plan = replace(plan, settings=resolve(preset, counts.steps | overrides))
        jobs = [*plan.first_jobs, *[plan.detector()] * (goal == "compare")]
        for job in jobs * finish:
            job.folder.write("manifest.json", b"")
        past[:] = counts.budgets
        return plan.settings.generator.steps, plan.settings.detector.steps

    return run


def test_resuming_reuses_the_counts_with_or_without_minutes(command):
    assert command(20, finish=False) == command(20, finish=False) == command(None) != (40, 40)


def test_other_minutes_plan_afresh_and_going_back_finds_the_old_counts(command):
    first = command(20)
    assert min(new / old for new, old in zip(command(40), first, strict=True)) > 1.5
    command(20, preset="cpu")
    assert command(20) == first


def test_a_changed_detector_is_timed_again_and_the_generators_are_kept(command):
    first, second = command(20), command(20, **{"detector.size": 512})
    assert (second[0] == first[0], second[1] == first[1]) == (True, False)


def test_a_later_command_builds_on_finished_generators(command):
    assert command(10, "generators")[0] == command(5, "model")[0]


def test_a_comparison_keeps_the_generators_and_leaves_a_runs_counts_alone(command):
    first, compared = command(20), command(20, "compare")
    assert compared[0] == first[0] and compared[1] < first[1] / 2
    assert (command(None), command(None, "compare")) == (first, compared)


def test_a_run_after_a_comparison_gets_its_own_minutes(command):
    assert 3 * command(20, "compare")[1] < command(20)[1]


def test_a_sweeps_count_outlasts_more_trials_and_leaves_a_runs_alone(command):
    first = command(10)
    assert command(10, "sweep") == command(10, "sweep", **{"sweep.trials": 9}) > 500
    assert command(None) == first
    assert command(60)[0] > 3 * first[0]
