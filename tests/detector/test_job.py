"""A whole training on photos that need windows, tiles, outlines and hard negatives."""

from dataclasses import replace

import numpy as np
import pytest
import safetensors.torch
import torch
from PIL import Image, ImageDraw

from coalray.config.overrides import resolve
from coalray.data.formats.writing import write_dataset
from coalray.data.images import encode
from coalray.data.index import index_dataset
from coalray.data.ingest import ingest
from coalray.data.sample import Instance, Sample
from coalray.detector.data.sampler import Place
from coalray.detector.job import DetectorJob, DetectorManifest
from coalray.detector.training import DetectorTraining
from coalray.evaluation.coco import SCORING_CONFIDENCE
from coalray.inference.card import WEIGHTS, ModelCard
from coalray.inference.detector import Detector
from coalray.pipeline.doctor.rehearsal import detector_training
from coalray.pipeline.plan import Plan
from coalray.store.address import open_folder
from coalray.training.distributed import DistributedContext
from coalray.training.loop import Attempt

pytestmark = pytest.mark.slow

SETTINGS = {
    "object_pixels": 20,
    "window": 64,
    "masks": True,
    "mask_attention_size": 4,
    "mask_size": 16,
    "mask_width": 8,
    "background_share": 0.25,
    "hard_negatives": True,
    "mosaic_share": 0,
    "lr": 0.01,
}


def wide_photo(number, split):
    """Draw red diamonds of 20 pixels among blue ones, which are not labelled."""
    random = np.random.default_rng(number)
    picture, instances = Image.new("RGB", (1280, 400), (60, 60, 60)), []
    for column in range(12):
        x, y = 100 * column + random.uniform(30, 90), random.uniform(20, 380)
        corners = x - 10, y, x, y - 10, x + 10, y, x, y + 10
        ImageDraw.Draw(picture).polygon(corners, "red" if column % 3 else "blue")
        if column % 3:
            instances.append(Instance("bolt", (x - 10, y - 10, x + 10, y + 10), (corners,)))
    return Sample(f"real/{split}{number}", encode(picture), 1280, 400, split, tuple(instances))


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = open_folder(tmp_path_factory.mktemp("wide"))
    photos = [wide_photo(number, "train" if number < 6 else "val") for number in range(8)]
    write_dataset(photos, ["bolt"], "coco", folder)
    return index_dataset(folder)


def job_for(data, out, **changes):
    overrides = {f"detector.{name}": value for name, value in (SETTINGS | changes).items()}
    plan = Plan(open_folder(out), data, resolve("smoke", overrides))
    ingest(data, plan.dataset.folder)
    return plan.detector()


def test_a_detector_trained_on_windows_finds_and_outlines_small_objects_in_tiles(data, tmp_path):
    job = job_for(data, tmp_path, steps=200)
    job.run(DistributedContext())
    assert job.setup.window == (64, 64) and job.setup.tiles == 2
    scores = DetectorManifest.load(job.folder).val
    assert scores.ap50 > 0.9 and scores.masks.ap50 > 0.8
    assert job._ap(job.validation_detections(), ModelCard.load(job.model)) == scores.ap
    found = Detector.load(job.model).detect(wide_photo(99, "test").image).predictions
    assert 7 <= len(found) <= 9 and all(one.points for one in found)


@pytest.mark.parametrize("network", [{}, {"architecture": "faster-rcnn", "masks": False}])
def test_a_training_that_resumes_keeps_its_hard_negatives(data, network, tmp_path, monkeypatch):
    monkeypatch.setattr("coalray.detector.data.hard_negatives._MIN_CONFIDENCE", 0)
    monkeypatch.setattr("coalray.detector.data.sampler._ENOUGH_HARD_NEGATIVES", 1)
    whole, resumed = (job_for(data, tmp_path / name, steps=12, **network) for name in "ab")
    whole.run(DistributedContext())
    take_step = DetectorTraining.step

    def stop_after_mining(training, step, steps):
        if step == 7:
            assert training.real.hard_negatives
            raise KeyboardInterrupt
        return take_step(training, step, steps)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(DetectorTraining, "step", stop_after_mining)
        resumed.run(DistributedContext(), Attempt(checkpoint_seconds=0))
    resumed.run(DistributedContext())
    assert DetectorManifest.load(resumed.folder).training.resumed_from == 7
    assert ModelCard.load(resumed.model).files == ModelCard.load(whole.model).files


def weights_of(job):
    return safetensors.torch.load(job.model.read(WEIGHTS))


@pytest.fixture(scope="module")
def continued(data, tmp_path_factory):
    """Return a finished job, and a finished one that continued from it without averaging."""
    out = tmp_path_factory.mktemp("continued")
    first = job_for(data, out, steps=3)
    second = replace(first, folder=first.folder / "second", start=first.model, seed=1)
    for job in first, second:
        job.run(DistributedContext())
    return first, second


@pytest.mark.parametrize("average_ap, is_averaged", [(0.6, True), (0.5, True), (0.4, False)])
def test_a_continued_model_is_averaged_with_its_start_unless_validation_is_worse(
    continued, tmp_path, monkeypatch, average_ap, is_averaged
):
    first, plain = continued
    on_plain = plain.validation_detections()
    monkeypatch.setattr(
        DetectorJob, "_ap", lambda _, found, card: 0.5 if found == on_plain else average_ap
    )
    job = replace(plain, folder=open_folder(tmp_path), average_with=first.model)
    job.run(DistributedContext())

    start, expected = weights_of(first), weights_of(plain)
    if is_averaged:
        floats = [name for name, tensor in start.items() if tensor.is_floating_point()]
        expected |= {name: (start[name] + expected[name]) / 2 for name in floats}
    torch.testing.assert_close(weights_of(job), expected)
    delivered = Detector.load(job.model)
    served = [delivered.detect(s.image, SCORING_CONFIDENCE) for s in job.dataset.samples("val")]
    assert job.validation_detections() == served
    assert (served != on_plain) == DetectorManifest.load(job.folder).averaged == is_averaged


@pytest.mark.parametrize("change", [{"mask_width": 16}, {"masks": False}, "class"])
def test_a_start_with_another_mask_head_or_class_is_not_averaged(continued, change):
    first, plain = continued
    job = replace(plain, average_with=first.model)
    assert job._average(job.prepare(DistributedContext()).network) is not None
    if change == "class":
        network = job.prepare(DistributedContext()).network
        job = replace(job, classes=["nut"])
    else:
        job = replace(job, settings=job.settings.model_copy(update=change))
        network = job.prepare(DistributedContext()).network
    assert job._average(network) is None


def test_synthetic_images_leave_the_hard_negatives_their_part_of_the_draws(data, tmp_path):
    job = job_for(data, tmp_path, steps=1)
    settings = job.settings.model_copy(update={"synthetic_share": 0.75})
    training = replace(job, synthetic=job.dataset, settings=settings).prepare(DistributedContext())
    hard = Place(0, np.array([1.0, 2, 3, 4]))
    training.real.hard_negatives = [hard] * 50
    samples = training._draw(0.75, np.random.default_rng(0), 4000)
    drawn = sum(sample.focus is hard.focus for sample in samples)
    assert drawn / 4000 == pytest.approx(SETTINGS["background_share"] / 2, abs=0.02)


@pytest.mark.parametrize("scarce, expected", [(None, 0.8), (100, 0.8), (12, 0.2)])
def test_synthetic_images_give_way_to_plenty_of_real_objects(data, tmp_path, scarce, expected):
    job = job_for(data, tmp_path, steps=1)
    changes = {"synthetic_share": 0.8, "scarce_objects": scarce, "real_finish": 0.2}
    job = replace(job, synthetic=job.dataset, settings=job.settings.model_copy(update=changes))
    training = job.prepare(DistributedContext())
    assert training.real.objects_per_class == 48
    assert training.synthetic_fraction(7, 10) == pytest.approx(expected)
    assert training.synthetic_fraction(8, 10) == pytest.approx(expected / 4)


def test_stochastic_depth_follows_from_the_step_and_is_off_in_the_delivered_model():
    changes = {"detector.backbone": "mobilenetv3_small_050", "detector.drop_path": 0.9}
    settings = resolve("smoke", changes).detector.model_copy(update={"batch": 4})

    def first_loss(drop_path, global_seed):
        own = settings.model_copy(update={"drop_path": drop_path})
        training = detector_training(own, DistributedContext())
        torch.manual_seed(global_seed)
        loss = sum(training.step(0, 10).values())
        images = training.batch(0, 10)[0]
        assert torch.equal(*(training.model.detect(images).scores for _ in "ab"))
        return loss

    assert first_loss(0.9, 1) == first_loss(0.9, 2) != first_loss(0, 1)
