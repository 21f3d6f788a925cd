"""Work on a Ray cluster that declares two GPUs, on a machine where torch can use none."""

import io
from contextlib import ExitStack
from dataclasses import replace

import pytest
import ray
import torch
from rich.console import Console

from coalray.config.overrides import resolve
from coalray.config.settings import ClusterSettings
from coalray.errors import StageError
from coalray.pipeline.display import Display
from coalray.pipeline.plan import Plan
from coalray.pipeline.sweep import Sweep
from coalray.ray_backend.connect import start_embedded
from coalray.ray_backend.data import generate
from coalray.ray_backend.placement import Placement
from coalray.ray_backend.training.queue import train_all
from coalray.ray_backend.tune import run_trials
from coalray.store.address import open_folder
from coalray.synth.job import SynthJob

pytestmark = [
    pytest.mark.ray,
    pytest.mark.xdist_group("one cluster"),
    pytest.mark.optional,
    pytest.mark.skipif(torch.cuda.is_available(), reason="this machine has a working GPU"),
]
ONE_GPU = Placement(workers=1, cpus=1, gpus=1, at_once=1)
CAUSE = "cannot use the GPU on"


@pytest.fixture(autouse=True)
def cluster():
    """A new one for each test, because a trainer that is killed at the end keeps its GPUs."""
    start_embedded(num_cpus=2, num_gpus=2)
    yield
    ray.shutdown()


@pytest.fixture
def display():
    return Display(Console(file=io.StringIO()))


@pytest.fixture
def plan(demo_index, tmp_path):
    return Plan(open_folder(tmp_path), demo_index, resolve("smoke", {"sweep.trials": 3}))


def test_a_data_parallel_trainer_fails_each_job_with_the_cause_and_no_restart(
    plan, demo_shards, display, tmp_path
):
    jobs = [replace(job, dataset=demo_shards) for job in plan.generators[:2]]
    placement, scratch = replace(ONE_GPU, workers=2), open_folder(tmp_path / "scratch")
    with ExitStack() as cleanup:
        failures = train_all(jobs, placement, ClusterSettings(), scratch, display, cleanup)
    assert [CAUSE in failure.cause for failure in failures] == [True, True]
    # The cause from a worker that had crashed would begin with its exception's name.
    assert all(failure.cause.startswith("torch ") for failure in failures)
    assert not any(job.finished for job in jobs)


def test_each_trial_of_a_sweep_fails_with_the_cause(plan, display, tmp_path):
    search, scratch = Sweep(plan).first_round(), open_folder(tmp_path / "scratch")
    results = run_trials(search, ONE_GPU, ClusterSettings(), scratch, display)
    assert [CAUSE in failure.cause for _, failure in results] == [True] * 3


def test_generation_fails_with_the_cause(demo_shards, smoke, display, tmp_path):
    job = SynthJob(
        folder=open_folder(tmp_path),
        dataset=demo_shards,
        classes=("wood",),
        generators=(),
        boxed=True,
        labeller=None,
        settings=smoke.synth,
        seed=0,
    )
    with pytest.raises(StageError, match=CAUSE):
        generate(job, ONE_GPU, display)
