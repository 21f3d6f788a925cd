from dataclasses import replace

import pytest
import torch

from coalray.config.overrides import resolve
from coalray.errors import UserError
from coalray.gan.stored import GeneratorManifest, load_generator
from coalray.pipeline.plan import Plan
from coalray.pipeline.planning.weight_copies import copy_starting_generators
from coalray.store.address import open_folder
from coalray.training.distributed import DistributedContext
from coalray.training.history import History
from coalray.training.loop import DivergedError
from tests.jobs import collapse, with_hook

SHORT = {"generator.steps": 16, "generator.start_resolution": 16, "quality.reviews": 4}


@pytest.fixture
def job(demo_index, demo_shards, tmp_path):
    plan = Plan(open_folder(tmp_path), demo_index, resolve("smoke", SHORT))
    return replace(plan.generators[0], dataset=demo_shards)


def test_the_best_checkpoint_is_kept_and_not_the_last(job):
    seen = {}

    def collapse_late(training, step):
        seen[step] = DistributedContext().checksums(training.model)
        if step >= 9:
            collapse(training)

    with_hook(job, collapse_late).run(DistributedContext())
    evaluations, manifest = History.load(job.folder).evaluations, GeneratorManifest.load(job.folder)
    assert [(r["step"], r["diversity"] > 0.4) for r in evaluations] == [
        (4, True), (8, True), (12, False), (16, False),
    ]  # fmt: skip
    assert (
        manifest.kept_step == min(evaluations, key=lambda evaluation: evaluation["score"])["step"]
    )
    assert DistributedContext().checksums(load_generator(job.folder)[1]) == seen[manifest.kept_step]
    assert manifest.quality.status == "sound"


def test_a_generator_that_was_never_sound_is_named(job):
    with_hook(job, lambda training, _: collapse(training)).run(DistributedContext())
    assert GeneratorManifest.load(job.folder).quality.status == "collapsed"


def poisoned_at(when):
    def poison(training, step):
        if step == when:
            training.discriminator.score.bias.data.fill_(torch.nan)

    return poison


def test_a_late_divergence_delivers_the_best_generator_from_before_it(job):
    with_hook(job, poisoned_at(9)).run(DistributedContext())
    manifest = GeneratorManifest.load(job.folder)
    assert (manifest.training.diverged_after, manifest.kept_step <= 8) == (9, True)
    assert History.load(job.folder).evaluations[-1]["step"] == 8
    weights = [manifest.weights(job.folder, f"{n}.safetensors") for n in ("generator", "critics")]
    assert all(tensor.isfinite().all() for file in weights for tensor in file.values())


def test_a_divergence_before_any_evaluation_is_a_failure(job):
    with pytest.raises(DivergedError, match="diverged after step 2"):
        with_hook(job, poisoned_at(2)).run(DistributedContext())
    assert not job.finished


def test_generators_start_from_the_users_own_where_it_fits(job, demo_index, demo_shards, tmp_path):
    job.run(DistributedContext())

    def plan(**more):
        settings = resolve("smoke", {"generator.start_from": str(job.folder)} | more)
        plan = Plan(open_folder(tmp_path / "next"), demo_index, settings)
        return replace(plan, weights=copy_starting_generators(plan, None, said.append))

    said = []
    *classes, multi = plan().generators
    assert multi.start is None
    assert said == [f"multi does not start from {job.folder}: only one of the two draws masks."]
    started = replace(classes[1], dataset=demo_shards).prepare(DistributedContext())
    assert DistributedContext().checksums(started.model) == DistributedContext().checksums(
        load_generator(job.folder)[1]
    )
    with pytest.raises(UserError, match="its latent is 16, not 32"):
        plan(**{"generator.latent": 32})


def test_a_manifest_from_before_a_setting_existed_loads_and_fits(job):
    job.run(DistributedContext())
    expected = load_generator(job.folder)[1].draw(2, seed=0)
    manifest = GeneratorManifest.load(job.folder)
    del manifest.settings["architecture"]
    manifest.save(job.folder)
    assert torch.equal(load_generator(job.folder)[1].draw(2, seed=0), expected)
    assert GeneratorManifest.load(job.folder).incompatibility(job.spec, job.settings) is None
