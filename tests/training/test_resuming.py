from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch

from coalray.pipeline.plan import Plan
from coalray.store.address import open_folder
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

    def step(index):
        if index == last:
            raise KilledError
        return take(index)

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
    assert History.load(a) == History.load(b)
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
    draws = {
        DistributedContext(rank=r).step_generator(0, step).initial_seed()
        for r in (0, 1)
        for step in (0, 1)
    }
    assert len(draws) == 4


def test_each_worker_draws_its_own_detector_batches(demo_index, demo_shards, smoke):
    job = replace(Plan(open_folder("run"), demo_index, smoke).detector(), dataset=demo_shards)
    workers = [job.prepare(DistributedContext(rank=rank, world_size=2)) for rank in (0, 1)]
    batches = [worker.batch(step)[0] for worker in workers for step in (0, 1)]
    assert [len(images) for images in batches] == [4] * 4
    assert len({images.sum().item() for images in batches}) == 4


@pytest.mark.parametrize("deadline, skips", [(110, False), (70, True), (-5, True)])
def test_a_late_training_thins_its_steps_and_still_takes_the_last(
    monkeypatch, tmp_path, deadline, skips
):
    taken = []  # each takes one second of this clock
    monkeypatch.setattr("coalray.training.loop.time", SimpleNamespace(time=lambda: len(taken)))
    training = SimpleNamespace(
        distributed=DistributedContext(), steps=100, state={}, model=torch.nn.Linear(1, 1),
        step=lambda step: taken.append(step) or {}, evaluations=0,
    )  # fmt: skip
    record = fit(training, open_folder(tmp_path), Attempt(deadline=deadline))
    assert (taken[:5], taken[-1]) == (list(range(5)), 99)
    assert 50 <= len(taken) == 100 - record.skipped <= max(deadline + 4, 56)
    assert bool(record.skipped) == skips
