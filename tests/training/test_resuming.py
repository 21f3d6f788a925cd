from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch

from coalray.data.storage import open_folder
from coalray.pipeline.plan import Plan
from coalray.training.checkpoints import Checkpoints
from coalray.training.loop import fit
from coalray.training.replica import DivergedError, Replica


class KilledError(Exception):
    pass


@pytest.fixture(params=["generator", "detector"])
def job(request, demo_survey, demo_shards, smoke, tmp_path):
    plan = Plan(open_folder(tmp_path), demo_survey, smoke)
    job = plan.generators[0] if request.param == "generator" else plan.detector()
    short = job.settings.model_copy(update={"steps": 8, "average_share": 0.3})
    return replace(job, dataset=demo_shards, settings=short)


def killed_at(last, training, checkpoints):
    take = training.step

    def step(index):
        if index == last:
            raise KilledError
        return take(index)

    training.step = step
    with pytest.raises(KilledError):
        fit(training, checkpoints, checkpoint_seconds=0)


@pytest.mark.parametrize("damaged", [False, True])
def test_a_resumed_training_ends_with_the_weights_of_an_unbroken_one(job, tmp_path, damaged):
    unbroken = fit(job.prepare(Replica()), Checkpoints(open_folder(tmp_path / "a")))
    checkpoints = Checkpoints(open_folder(tmp_path / "b"))
    killed_at(4, job.prepare(Replica()), checkpoints)
    _, newest = sorted((tmp_path / "b").iterdir())
    if damaged:
        newest.write_bytes(newest.read_bytes()[:-100])
    resumed = fit(job.prepare(Replica()), checkpoints)
    assert resumed.resumed_from == (3 if damaged else 4)
    assert (resumed.worker_checksums, resumed.history) == (
        unbroken.worker_checksums,
        unbroken.history,
    )


def test_a_gradient_that_is_not_finite_stops_before_the_optimizer_step():
    weight = torch.nn.Parameter(torch.ones(2))
    with pytest.raises(DivergedError):
        Replica().descend((weight / 0).sum(), torch.optim.SGD([weight], lr=1))
    assert weight.tolist() == [1, 1]


def test_each_worker_draws_its_own_batches():
    draws = {Replica(rank=r).random(0, step).initial_seed() for r in (0, 1) for step in (0, 1)}
    assert len(draws) == 4


@pytest.mark.parametrize("deadline, skips", [(110, False), (70, True), (-5, True)])
def test_a_late_training_thins_its_steps_and_still_takes_the_last(
    monkeypatch, tmp_path, deadline, skips
):
    taken = []  # each takes one second of this clock
    monkeypatch.setattr("coalray.training.loop.time", SimpleNamespace(time=lambda: len(taken)))
    training = SimpleNamespace(
        replica=Replica(), steps=100, parts={}, model=torch.nn.Linear(1, 1),
        step=lambda step: taken.append(step) or {},
    )  # fmt: skip
    record = fit(training, Checkpoints(open_folder(tmp_path)), deadline=deadline)
    assert (taken[:5], taken[-1]) == (list(range(5)), 99)
    assert 50 <= len(taken) == 100 - record.skipped <= max(deadline + 1, 51)
    assert bool(record.skipped) == skips
