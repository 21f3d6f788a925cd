"""Trainers on one Ray cluster, which declares six cores whatever the machine has."""

import io
import os
import signal
import time
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

import psutil
import pytest
import ray
from rich.console import Console

from coalray.config.overrides import resolve
from coalray.config.settings import ClusterSettings
from coalray.gan.stored import GeneratorManifest
from coalray.pipeline.display import Display
from coalray.pipeline.minutes.timetable import Timetable
from coalray.pipeline.plan import Plan
from coalray.ray_backend.connect import start_embedded
from coalray.ray_backend.nodes import cluster_nodes
from coalray.ray_backend.placement import place
from coalray.ray_backend.training.queue import train_all
from coalray.store.address import open_folder
from coalray.training.distributed import DistributedContext
from coalray.training.history import Trained
from tests.jobs import with_hook
from tests.processes import is_running, wait_until

pytestmark = [pytest.mark.ray, pytest.mark.xdist_group("one cluster")]


@pytest.fixture(scope="module", autouse=True)
def cluster():
    start_embedded(num_cpus=6)
    yield
    ray.shutdown()


@pytest.fixture
def jobs(demo_index, demo_shards, smoke, tmp_path):
    plan = Plan(open_folder(tmp_path), demo_index, smoke)
    return [replace(job, dataset=demo_shards) for job in plan.generators]


@pytest.fixture
def detector_jobs(demo_index, demo_shards, tmp_path):
    """The paper's detector, and the one baseline that has two stages."""
    jobs = []
    for name in "tmrc-ssd", "faster-rcnn":
        settings = resolve("smoke", {"detector.architecture": name, "detector.steps": 8})
        job = Plan(open_folder(tmp_path), demo_index, settings).detector()
        jobs.append(replace(job, title=name, dataset=demo_shards))
    return jobs


def train(jobs, tmp_path, timetable=None, **wanted):
    settings, log = ClusterSettings(**wanted), io.StringIO()
    placement = place([job.batch for job in jobs], cluster_nodes(), settings)
    scratch = open_folder(tmp_path / "scratch")
    with ExitStack() as cleanup:
        failures = train_all(
            jobs, placement, settings, scratch, Display(Console(file=log)), cleanup, timetable
        )
    wait_until(lambda: ray.available_resources().get("CPU") == 6, seconds=30)
    return {failure.title: failure for failure in failures}, log.getvalue()


def test_six_trainers_overlap_while_one_is_killed_and_a_seventh_waits_and_fails(jobs, tmp_path):
    arrived, killed = tmp_path / "arrived", tmp_path / "killed"
    arrived.mkdir()

    def wait_for_the_others(_, step):
        # These trainings are shorter than the spread of their starts. Were any of them queued
        # behind another, this would time out.
        if step == 1:
            (arrived / str(os.getpid())).touch()
            deadline = time.monotonic() + 400
            while len(list(arrived.iterdir())) < 6:
                assert time.monotonic() < deadline
                time.sleep(0.2)

    def also_die_once(training, step):
        wait_for_the_others(training, step)
        if step == 10 and not killed.exists():
            killed.write_text(str(time.time()))
            os.kill(os.getpid(), signal.SIGKILL)

    absurd = jobs[0].settings.model_copy(update={"lr_synthesis": 1e30})
    diverging = replace(
        jobs[0], title="absurd", folder=open_folder(tmp_path / "a"), settings=absurd
    )
    orphan = replace(
        jobs[0], title="orphan", folder=open_folder(tmp_path / "b"), start=diverging.folder
    )
    six = [
        with_hook(jobs[0], also_die_once),
        *(with_hook(j, wait_for_the_others) for j in jobs[1:]),
    ]
    failures, log = train(
        [*six, diverging, orphan], tmp_path, cpus_per_worker=1, checkpoint_seconds=1e-6
    )

    unlucky, *others = (GeneratorManifest.load(job.folder).training for job in jobs)
    sixth_arrival = max(path.stat().st_mtime for path in arrived.iterdir())
    assert len(list(arrived.iterdir())) == 6
    assert all(
        record.started < sixth_arrival + 1 and sixth_arrival < record.ended for record in others
    )
    assert sixth_arrival < float(killed.read_text()) < unlucky.started
    assert unlucky.resumed_from in (9, 10)  # The newest checkpoint may still have been uploading.
    assert list(failures) == ["absurd", "orphan"]
    assert "diverged" in failures["absurd"].cause
    assert "starts from 'absurd'" in failures["orphan"].cause
    lines = [tuple(line.split()[:2]) for line in log.splitlines()]
    assert lines.index(("absurd", "starting")) > min(
        n for n, line in enumerate(lines) if line[1] == "done"
    )


def test_two_data_parallel_workers_end_with_identical_weights(jobs, detector_jobs, tmp_path):
    # Only one trainer of four cores fits, so it takes the jobs in turn.
    assert train([jobs[0], *detector_jobs], tmp_path, workers=2, cpus_per_worker=2)[0] == {}
    for job in detector_jobs:
        first, second = Trained.load(job.folder).training.worker_checksums
        assert first == second
    first, second = GeneratorManifest.load(jobs[0].folder).training.worker_checksums
    assert (
        first
        == second
        != DistributedContext().checksums(jobs[0].prepare(DistributedContext()).model)[0]
    )
    first_log, second_log = sorted(jobs[0].folder.path.glob("logs/*"))
    assert "Training bag on the CPU" in second_log.read_text()
    assert "'step': 40, 'steps': 40" in first_log.read_text()  # Ray Train logs each report.


def test_a_trainer_whose_controller_is_killed_gets_its_cores_again(jobs, tmp_path):
    driver, killed = os.getpid(), tmp_path / "killed"

    def kill_the_controller_once(_, step):
        if not killed.exists():
            killed.touch()
            for process in psutil.Process(driver).children(recursive=True):
                with suppress(psutil.NoSuchProcess):
                    if "ray::TrainController" in "".join(process.cmdline()):
                        process.kill()
            time.sleep(60)  # A worker ends with its controller.

    # Two trainers of four cores do not fit, so the second needs those of the first.
    job = with_hook(jobs[0], kill_the_controller_once)
    assert train([job], tmp_path, workers=2, cpus_per_worker=2)[0] == {}
    assert GeneratorManifest.load(job.folder).training.started > killed.stat().st_mtime


def test_a_failure_names_a_log_with_all_that_the_worker_wrote(jobs, tmp_path):
    def crash(_, step):
        """Write past Python and abort, as a failed CUDA kernel does."""
        os.write(2, b"Assertion `index < size` failed.\n")
        os.abort()

    def fail(_, step):
        raise RuntimeError("CUDA error: " + "no kernel image " * 50)

    failures, _ = train([with_hook(jobs[0], crash), with_hook(jobs[1], fail)], tmp_path, retries=0)
    crashed, failed = (Path(failures[job.title].log).read_text() for job in jobs[:2])
    assert "Assertion `index < size` failed." in crashed
    assert "in crash" in crashed
    assert "in fail" in failed and "no kernel image " * 50 in failed
    assert str(failures["coal"]).startswith("coal: CUDA error: no kernel image")
    assert f"The whole log is in {jobs[1].folder}/logs/" in str(failures["coal"])


def test_many_jobs_by_the_clock_share_few_trainers_and_none_is_left_behind(jobs, tmp_path):
    def note_the_worker(_, step):
        (tmp_path / f"worker-{os.getpid()}").touch()

    timed = [with_hook(replace(job, timed=True), note_the_worker) for job in jobs[:4]]
    ids = [job.id for job in timed]
    timetable = Timetable(0, 1, dict.fromkeys(ids, 1), dict.fromkeys(ids, 0), least_turn=1.5)
    assert train(timed, tmp_path, timetable, workers=2, cpus_per_worker=2)[0] == {}
    assert len(list(tmp_path.glob("worker-*"))) == 2
    for job in timed:
        assert len(set(GeneratorManifest.load(job.folder).training.worker_checksums)) == 1

    def controllers():
        family = psutil.Process().children(recursive=True)
        return [p for p in family if is_running(p) and "TrainController" in "".join(p.cmdline())]

    wait_until(lambda: not controllers(), seconds=30)
