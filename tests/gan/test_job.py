"""Every architecture, from a dataset to a stored generator and on to its images."""

import os
from dataclasses import replace

import pytest
import torch

from coalray.config.overrides import resolve
from coalray.data.index import index_dataset
from coalray.data.ingest import ingest
from coalray.data.shards import Shards
from coalray.gan.dataset import load_dataset
from coalray.gan.metrics.evaluator import GanEvaluator
from coalray.gan.metrics.features import FeatureExtractor
from coalray.gan.models.growth import Growth
from coalray.gan.sampling import draw_images
from coalray.gan.spec import GeneratorSpec
from coalray.gan.stored import GeneratorManifest, load_generator
from coalray.gan.training import GanTraining
from coalray.pipeline.plan import Plan
from coalray.store.address import open_folder
from coalray.training.distributed import DistributedContext
from tests.gan.models.made import ARCHITECTURES, generator_settings, labels


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_a_class_starts_from_the_shared_generator_and_draws_in_its_objects_shapes(
    architecture, demo_index, demo_shards, tmp_path
):
    values = {"architecture": architecture, "steps": 2, "shared_steps": 0.2}
    overrides = {f"generator.{name}": value for name, value in values.items()}
    settings = resolve("smoke", overrides | {"quality.reviews": 1})
    plan = Plan(open_folder(tmp_path), demo_index, settings)
    jobs = {job.title: replace(job, dataset=demo_shards) for job in plan.all_generators}
    pool, wood = jobs["all classes"], jobs["wood"]
    pool.run(DistributedContext())
    training, shared = wood.prepare(DistributedContext()), load_generator(pool.folder)[1]
    label = torch.tensor([pool.spec.classes.index("wood")])
    assert torch.equal(training.model.draw(2, seed=0), shared.draw(2, seed=0, labels=label))

    wood.run(DistributedContext())
    stored = GeneratorManifest.load(wood.folder).aspects
    assert set(stored) <= set(training.aspects)
    sizes = {image.size for image in draw_images(wood.folder, count=8, seed=0)}
    assert len(sizes) > 1
    for width, height in sizes:
        assert min(abs(height - width * aspect) for aspect in stored) < 1


def test_a_pools_images_are_labelled_with_their_classes(demo_shards):
    def dataset(**classes):
        return load_dataset(GeneratorSpec(kind="object", **classes), demo_shards, side=8)

    pool = dataset(label=None, pool=("wood", "iron"))
    assert torch.equal(pool.images[pool.classes.labels == 1], dataset(label="iron").images)


@pytest.fixture(scope="module")
def real_wood(tmp_path_factory):
    root = os.environ.get("REAL_DATA")
    if not root:
        pytest.skip("REAL_DATA is not set")
    folder = open_folder(tmp_path_factory.mktemp("waste"))
    ingest(index_dataset(open_folder(root) / "waste-belt"), folder)
    spec = GeneratorSpec(label="wood", kind="object", outlined=True)
    return load_dataset(spec, Shards(folder), side=8).images


@pytest.mark.slow
@pytest.mark.optional
@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_kid_falls_on_a_real_class(architecture, real_wood):
    settings = generator_settings(
        "cpu", architecture=architecture, resolution=8, start_resolution=8, dsam=[8], max_width=16,
        latent=16, feature_critic=None, steps=80,
    )  # fmt: skip
    training = GanTraining(settings, real_wood, 0, DistributedContext())
    extractor = FeatureExtractor("pixels", 8, None, torch.device("cpu"))
    evaluator = GanEvaluator(extractor, real_wood, max_references=96)

    def kid():
        training.model.refresh_statistics(labels(1), settings.batch, 0, Growth(8))
        return evaluator.evaluate(training.model.draw(96, seed=1)).generated.kid

    before = kid()
    for step in range(training.steps):
        training.step(step, training.steps)
    assert kid() < before / 2
