"""Trainers on one Ray cluster, which declares six cores whatever the machine has."""

import io
import os
import signal
import time
from contextlib import ExitStack
from dataclasses import replace

import pytest
import ray
from rich.console import Console

from coalray.config.settings import ClusterSettings
from coalray.data.storage import open_folder
from coalray.gan.stored import GeneratorManifest
from coalray.pipeline.display import Display
from coalray.pipeline.nodes import cluster_nodes
from coalray.pipeline.placement import place
from coalray.pipeline.plan import Plan
from coalray.pipeline.trainers import train_all
from coalray.runtime.connection import start_embedded
from coalray.training.replica import Replica
from tests.jobs import with_hook

pytestmark = pytest.mark.ray


@pytest.fixture(scope="module", autouse=True)
def cluster():
    start_embedded(num_cpus=6)
    yield
    ray.shutdown()


@pytest.fixture
def jobs(demo_survey, demo_shards, smoke, tmp_path):
    plan = Plan(open_folder(tmp_path), demo_survey, smoke)
    return [replace(job, dataset=demo_shards) for job in plan.generators]


def train(jobs, tmp_path, **wanted):
    settings, log = ClusterSettings(**wanted), io.StringIO()
    placement = place([job.batch for job in jobs], cluster_nodes(print), settings)
    scratch = open_folder(tmp_path / "scratch")
    with ExitStack() as cleanup:
        failures = train_all(
            jobs, placement, settings, scratch, Display(Console(file=log)), cleanup
        )
    return failures, log.getvalue()


def test_six_trainers_train_at_the_same_time(jobs, tmp_path):
    arrived = tmp_path / "arrived"
    arrived.mkdir()

    def wait_for_the_others(_, step):
        # These trainings are shorter than the spread of their starts. Were any of them queued
        # behind another, this would time out.
        if step == 1:
            (arrived / str(os.getpid())).touch()
            deadline = time.monotonic() + 240
            while len(list(arrived.iterdir())) < 6:
                assert time.monotonic() < deadline
                time.sleep(0.2)

    failures, log = train([with_hook(j, wait_for_the_others) for j in jobs], tmp_path, retries=0)
    assert failures == {}
    records = [GeneratorManifest.load(job.folder).training for job in jobs]
    assert len(records) == 6
    assert max(record.started for record in records) < min(record.ended for record in records)
    assert {line.split()[0] for line in log.splitlines()} == {job.title for job in jobs}


def test_two_data_parallel_workers_end_with_identical_weights(jobs, tmp_path):
    assert train(jobs[:1], tmp_path, workers=2, cpus_per_worker=1)[0] == {}
    first, second = GeneratorManifest.load(jobs[0].folder).training.worker_checksums
    assert first == second != Replica().checksums(jobs[0].prepare(Replica()).model)[0]


def test_a_failing_class_stops_no_other_and_a_killed_worker_resumes(jobs, tmp_path):
    killed = tmp_path / "killed"

    def die_once(_, step):
        if step == 10 and not killed.exists():
            killed.touch()
            os.kill(os.getpid(), signal.SIGKILL)

    absurd = jobs[0].settings.model_copy(update={"lr_synthesis": 1e30})
    diverging, unlucky = replace(jobs[0], settings=absurd), with_hook(jobs[1], die_once)
    failures, _ = train([diverging, unlucky], tmp_path, cpus_per_worker=1, checkpoint_seconds=1e-6)
    assert list(failures) == [diverging.title]
    assert "diverged" in failures[diverging.title]
    assert not diverging.finished
    assert GeneratorManifest.load(unlucky.folder).training.resumed_from == 10
