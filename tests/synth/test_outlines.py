"""Outlines from boxes. The tests of SAM itself use its real weights, which `make setup` fetches."""

from collections import Counter
from dataclasses import replace
from types import SimpleNamespace

import huggingface_hub
import numpy as np
import pytest
import torch
from scipy import ndimage

from coalray.cli.training.execute import train
from coalray.config.synth import SAM
from coalray.data.formats.writing import write_dataset
from coalray.data.masks import fill
from coalray.data.model_outlines import OutlineManifest
from coalray.data.sample import Instance
from coalray.data.shards import Shards
from coalray.errors import UserError
from coalray.gan.stored import load_generator
from coalray.inference.card import ModelCard
from coalray.store.address import open_folder
from coalray.store.run_file import RunFile
from coalray.synth.outlines import BoxedObject, OutlineJob, choose_objects
from coalray.synth.sam import Outliner, trusted_outline
from coalray.training.downloads import FILE
from tests.backend import command
from tests.rods import SIZE, arc, rod_photos

needs_sam = pytest.mark.skipif(
    not huggingface_hub.try_to_load_from_cache(SAM, FILE), reason="`coalray fetch` gets SAM"
)
BRIEF = {
    "outlines.objects": 5,
    "generator.follow_shape": True,
    "generator.min_examples": 4,
    "generator.steps": 8,
    "quality.reviews": 1,
    "detector.steps": 2,
    "detector.masks": True,
    "synth.images": 8,
    "synth.scene_share": 0,
}


def test_the_rare_classes_are_outlined_whole_and_the_others_share_the_rest():
    def photos(label, count, box=(0, 0, 50, 50), polygons=()):
        objects = (Instance(label, box, polygons),)
        return [SimpleNamespace(sample_id=f"{label}/{n}", objects=objects) for n in range(count)]

    outlined = photos("outlined", 9, polygons=((0, 0, 50, 0, 50, 50),)) + photos("outlined", 3)
    given = photos("common", 500) + photos("rare", 4) + photos("usual", 90) + outlined
    chosen = choose_objects(given + photos("specks", 5, box=(0, 0, 3, 3)), 44)
    assert Counter(id_.split("/")[0] for id_, _ in chosen) == {"rare": 4, "usual": 20, "common": 20}
    assert {("common/0", 0), ("common/499", 0)} <= set(chosen)

    many = [photo for count in range(20, 80) for photo in photos(f"class {count}", count)]
    counts = Counter(id_.split("/")[0] for id_, _ in choose_objects(many, 32))
    assert counts == {"class 20": 16, "class 21": 16}


@pytest.mark.parametrize("fault", [None, "unsure", "too small", "empty"])
def test_an_outline_is_trusted_only_if_its_edge_is_sharp_and_it_spans_its_box(fault):
    mask = arc()
    inside, box = np.asarray(mask) > 0, mask.getbbox()
    logits = np.where(inside, 4.0, -4.0)
    if fault == "unsure":
        logits[ndimage.binary_dilation(inside, iterations=8) & ~inside] = -0.2
    elif fault == "too small":
        logits[:, 140:] = -4
    elif fault == "empty":
        logits[:] = -4
    assert bool(trusted_outline(logits, box)) == (fault is None)


@pytest.fixture
def boxed_rods(tmp_path):
    """Write a dataset of rods with boxes alone, and return its path and the true outlines."""
    photos = rod_photos(9)
    splits = ["train"] * 5 + ["val"] * 2 + ["test"] * 2
    boxed = [
        replace(photo, split=split, instances=(replace(photo.objects[0], polygons=()),))
        for photo, split in zip(photos, splits, strict=True)
    ]
    write_dataset(boxed, ["rod"], "coco", open_folder(tmp_path / "rods"))
    return str(tmp_path / "rods"), photos


@needs_sam
@pytest.mark.slow
def test_sam_outlines_thin_rods_for_training_and_never_for_scoring(
    boxed_rods, tmp_path, local_backend, capsys
):
    data, photos = boxed_rods
    train("model", [data], str(tmp_path / "run"), "smoke", BRIEF, None)
    assert "passed their check: rod 5 of 5. They are model-labelled" in capsys.readouterr().out
    run = open_folder(tmp_path / "run")
    outputs = {stage: run / path for stage, path in RunFile.load(run).outputs.items()}
    dataset = Shards(outputs["dataset"], outputs["outlines"])
    truths = {photo.objects[0].box: photo.objects[0].polygons for photo in photos}
    for sample in dataset.samples("train"):
        (rod,) = sample.objects
        ours, true = (np.asarray(fill(one, SIZE)) > 0 for one in (rod.polygons, truths[rod.box]))
        assert (ours & true).sum() / (ours | true).sum() > 0.75
    assert not any(sample.objects[0].polygons for sample in dataset.samples("val"))
    assert ModelCard.load(run / "model").scores["test"].masks is None

    spec, generator = load_generator(outputs["generators/rod"])
    assert spec.outlined and generator.draw(1, seed=0).shape == (1, 4, 4, 64)
    assert all(sample.model_labelled for sample in Shards(outputs["synthetic"]).samples("train"))
    command("clean", run)
    assert "Nothing to do" in command("run", data, "--out", run)


@needs_sam
@pytest.mark.slow
def test_a_class_that_sam_cannot_outline_gets_no_generator_and_the_run_goes_on(
    boxed_rods, tmp_path, local_backend, capsys, monkeypatch
):
    monkeypatch.setattr(Outliner, "__init__", lambda *_: None)
    monkeypatch.setattr(Outliner, "outline", lambda *_: ())
    train("model", [boxed_rods[0]], str(tmp_path / "run"), "smoke", BRIEF, None)
    assert "No generator for rod: SAM could outline too few" in capsys.readouterr().out
    assert [job.title for job in local_backend.trained] == [
        "detector: traditional",
        "detector: paste",
    ]
    run = open_folder(tmp_path / "run")
    assert OutlineManifest.load(run / RunFile.load(run).outputs["outlines"]).counts("rod") == (0, 5)


def test_other_weights_are_refused():
    with pytest.raises(UserError, match="weights are not SAM"):
        Outliner({}, torch.device("cpu"), bfloat16=False)


def test_a_damaged_part_is_made_again(demo_shards, tmp_path):
    photos = [sample for sample in demo_shards.samples("train") if sample.objects]
    objects = tuple(BoxedObject(photo.id, 0) for photo in photos[:9])
    job = OutlineJob(open_folder(tmp_path), demo_shards, (), objects, None, mixed_precision=False)
    for part in job.missing_parts():
        job.make(part, SimpleNamespace(outline=lambda _photo, _box: ()))
    assert job.missing_parts() == []
    (tmp_path / "parts/1/manifest.json").write_text("{")
    assert job.missing_parts() == [1]
