"""Work on a Ray cluster that declares two GPUs, on a machine where torch can use none."""

import io
import json
from contextlib import ExitStack
from dataclasses import replace

import pytest
import ray
import torch
from rich.console import Console
from typer.testing import CliRunner

from coalray.cli.main import app
from coalray.config.overrides import resolve
from coalray.config.settings import ClusterSettings
from coalray.data.shards import ShardManifest
from coalray.errors import StageError
from coalray.gan.models.build import build_architecture
from coalray.gan.spec import GeneratorSpec
from coalray.pipeline.display import Display
from coalray.pipeline.plan import Plan
from coalray.pipeline.sweep import Sweep
from coalray.ray_backend import data
from coalray.ray_backend.connect import start_embedded
from coalray.ray_backend.data import generate
from coalray.ray_backend.placement import Placement
from coalray.ray_backend.training.queue import train_all
from coalray.ray_backend.tune import run_trials
from coalray.store.address import open_folder
from coalray.synth.job import SynthJob
from coalray.synth.outlines import BoxedObject, OutlineJob

pytestmark = [
    pytest.mark.ray,
    pytest.mark.xdist_group("one cluster"),
    pytest.mark.optional,
    pytest.mark.skipif(torch.cuda.is_available(), reason="this machine has a working GPU"),
]
ONE_GPU = Placement(workers=1, cpus=1, gpus=1, at_once=1)
CLASSES = "bag", "coal", "gangue", "iron", "wood"
CAUSE = "cannot use the GPU on"


@pytest.fixture(scope="module", autouse=True)
def cluster():
    start_embedded(num_cpus=2, num_gpus=2)
    yield
    ray.shutdown()


@pytest.fixture
def display():
    return Display(Console(file=io.StringIO()))


@pytest.fixture
def plan(demo_index, tmp_path):
    return Plan(open_folder(tmp_path), demo_index, resolve("smoke", {"sweep.trials": 3}))


def test_each_trial_of_a_sweep_fails_with_the_cause(plan, display, tmp_path):
    search, scratch = Sweep(plan).first_round(), open_folder(tmp_path / "scratch")
    results = run_trials(search, ONE_GPU, ClusterSettings(), scratch, display)
    assert [CAUSE in failure.cause for _, failure in results] == [True] * 3


def test_generation_fails_with_the_cause_unless_it_only_pastes(
    demo_shards, smoke, display, tmp_path
):
    job = SynthJob(
        folder=open_folder(tmp_path),
        dataset=demo_shards,
        classes=CLASSES,
        generators=(),
        boxed=True,
        labeller=None,
        settings=smoke.synth,
        seed=0,
    )
    with pytest.raises(StageError, match=CAUSE):
        generate(replace(job, generators=(job.folder / "generator",)), ONE_GPU, display)
    generate(job, ONE_GPU, display)
    assert job.finished


def test_outlining_fails_with_the_cause(demo_shards, display, tmp_path):
    objects = (BoxedObject(next(demo_shards.samples("train")).id, 0),)
    job = OutlineJob(open_folder(tmp_path), demo_shards, CLASSES, objects, None, False)
    with pytest.raises(StageError, match=CAUSE):
        data.outline(job, ONE_GPU, display)


def test_an_actor_draws_for_workers_that_hold_no_gpu_and_a_part_is_the_same_when_made_alone(
    demo_shards, smoke, display, tmp_path, monkeypatch
):
    spec = GeneratorSpec(label="wood", kind="object")
    generator = build_architecture(smoke.generator).generator(spec.channels).eval()

    class OnTheCpu:
        specs, draw = data._Generators.specs, data._Generators.draw

        def __init__(self, _job):
            assert ray.get_gpu_ids()
            self._by_spec = {spec: generator}

    class Pasting(SynthJob):
        def make(self, part, mixer):
            assert not ray.get_gpu_ids()
            SynthJob.make(self, part, mixer)

    monkeypatch.setattr(data, "_Generators", OnTheCpu)
    folder, settings = open_folder(tmp_path), smoke.synth.model_copy(update={"images": 110})
    job = Pasting(folder, demo_shards, CLASSES, (folder / "unused",), True, None, settings, 0)
    generate(job, ONE_GPU, display)
    together = ShardManifest.load(folder)
    assert {sample.source for sample in together.samples(folder, "train")} == {
        "paste",
        "gan-object",
    }
    (folder / "parts/1").clear()
    generate(job, ONE_GPU, display)
    assert ShardManifest.load(folder).files == together.files


def test_the_doctor_names_the_cause_and_passes_on_the_cpus(tmp_path):
    def doctor(*options):
        arguments = ["doctor", str(tmp_path), "--preset=smoke", "--json", *options]
        result = CliRunner().invoke(app, arguments, catch_exceptions=False)
        (node,) = json.loads(result.stdout)["nodes"]
        return result.exit_code, {finding.pop("check"): finding for finding in node["findings"]}

    status, findings = doctor()
    assert status == 1 and CAUSE in findings["GPU"]["detail"]
    status, findings = doctor("--set=cluster.gpus_per_worker=0")
    assert status == 0
    assert {findings[name]["status"] for name in ("storage", "generator", "detector")} == {"ok"}
    assert list(tmp_path.iterdir()) == []


def test_a_data_parallel_trainer_fails_each_job_with_the_cause_and_no_restart(
    plan, demo_shards, display, tmp_path
):
    """This comes last, because a trainer that is killed at the end keeps its GPUs."""
    jobs = [replace(job, dataset=demo_shards) for job in plan.generators[:2]]
    placement, scratch = replace(ONE_GPU, workers=2), open_folder(tmp_path / "scratch")
    with ExitStack() as cleanup:
        failures = train_all(jobs, placement, ClusterSettings(), scratch, display, cleanup)
    assert [CAUSE in failure.cause for failure in failures] == [True, True]
    # The cause from a worker that had crashed would begin with its exception's name.
    assert all(failure.cause.startswith("torch ") for failure in failures)
    assert not any(job.finished for job in jobs)
