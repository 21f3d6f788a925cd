import threading
from dataclasses import replace
from itertools import accumulate
from types import SimpleNamespace

import pytest
import torch

from coalray.pipeline.plan import Plan
from coalray.store.address import open_folder
from coalray.store.folder import StorageError
from coalray.training.checkpoints import Checkpoints
from coalray.training.distributed import DistributedContext
from coalray.training.history import History
from coalray.training.loop import Attempt, fit


class KilledError(Exception):
    pass


@pytest.fixture(params=["generator", "detector"])
def job(request, demo_index, demo_shards, smoke, tmp_path):
    plan = Plan(open_folder(tmp_path), demo_index, smoke)
    job = plan.generators[0] if request.param == "generator" else plan.detector()
    short = job.settings.model_copy(update={"steps": 8, "average_share": 0.3})
    return replace(job, dataset=demo_shards, settings=short)


def killed_at(last, training, folder):
    take = training.step

    def step(index, steps):
        if index == last:
            raise KilledError
        return take(index, steps)

    training.step = step
    with pytest.raises(KilledError):
        fit(training, folder, Attempt(checkpoint_seconds=0))


@pytest.mark.parametrize("damaged", [False, True])
def test_a_resumed_training_ends_with_the_weights_of_an_unbroken_one(job, tmp_path, damaged):
    a, b = open_folder(tmp_path / "a"), open_folder(tmp_path / "b")
    whole, again = job.prepare(DistributedContext()), job.prepare(DistributedContext())
    fit(whole, a, Attempt())
    killed_at(5, job.prepare(DistributedContext()), b)
    _, newest = sorted((tmp_path / "b/checkpoints").iterdir())
    if damaged:
        newest.write_bytes(newest.read_bytes()[:-100])
    assert fit(again, b, Attempt()).resumed_from == (4 if damaged else 5)
    unbroken, resumed = (History.load(folder).model_dump(exclude={"seconds"}) for folder in (a, b))
    assert unbroken == resumed
    for name, part in whole.state.items():
        states = (p.state_dict().get("state", p.state_dict()) for p in (part, again.state[name]))
        torch.testing.assert_close(*states, rtol=0, atol=0)


@pytest.mark.parametrize("optimizer", [torch.optim.SGD, torch.optim.Adam, torch.optim.AdamW])
@pytest.mark.parametrize("loss", [lambda w: w.sum() + torch.inf, lambda w: (w - 1).sqrt().sum()])
def test_a_loss_or_gradient_that_is_not_finite_stops_that_step_and_all_after(optimizer, loss):
    weight, distributed = torch.nn.Parameter(torch.ones(2)), DistributedContext()
    optimizer = optimizer([weight], lr=1, fused=True)
    distributed.optimizer_step(loss(weight), optimizer)
    distributed.optimizer_step(weight.sum(), optimizer)
    assert distributed.diverged
    assert weight.tolist() == [1, 1]


def test_each_worker_draws_its_own_batches():
    draws = {DistributedContext(rank=r).step_seed(0, step) for r in (0, 1) for step in (0, 1)}
    assert len(draws) == 4


def test_each_worker_draws_its_own_detector_batches(demo_index, demo_shards, smoke, monkeypatch):
    monkeypatch.setattr(DistributedContext, "data_parallel", lambda _, module: module)
    job = replace(Plan(open_folder("run"), demo_index, smoke).detector(), dataset=demo_shards)
    workers = [job.prepare(DistributedContext(rank=rank, world_size=2)) for rank in (0, 1)]
    batches = [worker.batch(step, 40)[0] for worker in workers for step in (0, 1)]
    assert [len(images) for images in batches] == [4] * 4
    assert len({images.sum().item() for images in batches}) == 4


class Ticking:
    """A training in which each step takes the next of these seconds on a made clock."""

    steps, evaluations, state, model = 10_000, 4, {}, torch.nn.Linear(1, 1)

    def __init__(self, monkeypatch, durations):
        self.distributed, self._durations = DistributedContext(), iter(durations)
        self.now, self.fractions, self.evaluated_at = 0.0, [], []
        clock = SimpleNamespace(time=lambda: self.now, monotonic=lambda: self.now)
        monkeypatch.setattr("coalray.training.loop.time", clock)
        monkeypatch.setattr("coalray.training.schedule.time", clock)

    def step(self, step, steps):
        self.fractions.append(step / steps)
        self.now += next(self._durations)
        return {}

    def evaluate(self, done, steps):
        self.evaluated_at.append(self.now)
        return {}, b""


@pytest.mark.parametrize(
    "durations, steps", [([1] * 100, 100), ([5] * 10 + [1] * 50, 60), ([1] * 50 + [5] * 10, 60)]
)
def test_a_training_by_the_clock_passes_through_its_whole_schedule_in_its_time(
    monkeypatch, tmp_path, durations, steps
):
    training = Ticking(monkeypatch, durations)
    record = fit(training, open_folder(tmp_path), Attempt(deadline=100))
    assert (record.steps, training.now) == (steps, 100)
    starts = [0, *accumulate(durations)][:-1]
    assert training.fractions == pytest.approx([start / 100 for start in starts], abs=1e-6)
    assert training.evaluated_at == [25, 50, 75, 100]


def test_a_training_by_the_clock_resumes_from_the_time_already_trained(monkeypatch, tmp_path):
    with pytest.raises(StopIteration):
        fit(Ticking(monkeypatch, [1] * 60), open_folder(tmp_path), Attempt(0, deadline=100))
    again = Ticking(monkeypatch, [1] * 40)
    record = fit(again, open_folder(tmp_path), Attempt(deadline=40))
    assert (record.resumed_from, record.steps) == (60, 100)
    assert again.fractions == pytest.approx([step / 100 for step in range(60, 100)], abs=1e-6)


def test_a_training_of_a_settled_length_takes_just_that_over_all_attempts(monkeypatch, tmp_path):
    attempt = Attempt(checkpoint_seconds=0, seconds=100)
    with pytest.raises(StopIteration):
        fit(Ticking(monkeypatch, [1] * 60), open_folder(tmp_path), attempt)
    record = fit(Ticking(monkeypatch, [2] * 50), open_folder(tmp_path), attempt)
    assert (record.steps, record.seconds, record.rushed) == (80, 100, False)


def test_a_finished_training_drops_its_checkpoints(job):
    job.run(DistributedContext(), Attempt(checkpoint_seconds=0))
    assert job.finished and (job.folder / "checkpoints").files() == []


def test_a_training_that_starts_too_late_still_gets_its_least_time(monkeypatch, tmp_path):
    attempt = Attempt(deadline=-5, least_seconds=30)
    record = fit(Ticking(monkeypatch, [1] * 30), open_folder(tmp_path), attempt)
    assert (record.steps, record.rushed) == (30, True)


def test_training_goes_on_while_its_checkpoint_uploads(monkeypatch, tmp_path):
    training, upload, saved = Ticking(monkeypatch, [1] * 8), Checkpoints.upload, []
    training.steps, training.evaluations = 8, 2
    last_step, take_step = threading.Event(), training.step

    def step(index, steps):
        if index == 7:
            last_step.set()
        return take_step(index, steps)

    def held_up(self, done, data):
        assert last_step.wait(30)
        upload(self, done, data)
        saved.append(done)

    training.step = step
    monkeypatch.setattr(Checkpoints, "upload", held_up)
    fit(training, open_folder(tmp_path), Attempt())
    assert saved == [4, 8]


@pytest.mark.parametrize("checkpoint_seconds, steps_taken", [(0, 2), (60, 8)])
def test_a_failed_upload_ends_the_training(monkeypatch, tmp_path, checkpoint_seconds, steps_taken):
    training = Ticking(monkeypatch, [1] * 8)
    training.steps, training.evaluations = 8, 0

    def full(*_):
        raise StorageError("the store is full")

    monkeypatch.setattr(Checkpoints, "upload", full)
    with pytest.raises(StorageError, match="full"):
        fit(training, open_folder(tmp_path), Attempt(checkpoint_seconds))
    assert len(training.fractions) == steps_taken
