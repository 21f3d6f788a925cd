from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image, ImageChops, ImageDraw

from coalray.data.images import decode
from coalray.data.sample import area, intersection
from coalray.gan.crops import Pose, cut, pose_of
from coalray.gan.generator import Generator
from coalray.gan.subjects import Subject
from coalray.synth.composer import ObjectComposer, SceneComposer, balancing_shares
from coalray.synth.compositing import paste


def disc():
    crop = Image.new("RGBA", (32, 32), (255, 255, 255, 0))
    ImageDraw.Draw(crop).ellipse((2, 2, 29, 29), "white")
    return crop


@pytest.mark.parametrize("seed", range(10))
def test_the_box_sits_on_the_pasted_object(seed):
    random, photo = np.random.default_rng(seed), Image.new("RGB", (120, 90))
    pose = Pose(*random.uniform((5, 5, 30, 12, 0), (115, 85, 70, 30, 6.3)))
    instance = paste(photo, disc(), pose, "coal")
    assert instance.box == pytest.approx(photo.point(lambda v: 255 * (v > 127)).getbbox(), abs=1.1)


def test_a_real_object_cut_out_and_pasted_back_lies_where_it_lay(demo_shards):
    for sample in list(demo_shards.samples("train"))[:6]:
        for item in sample.objects:
            crop, canvas = cut(decode(sample.image), item, 64, True), Image.new("RGB", (320, 240))
            pasted = paste(canvas, crop, pose_of(item, True), item.label)
            assert pasted.box == pytest.approx(item.box, abs=2.1)


def test_an_empty_mask_changes_nothing_and_gives_no_label():
    photo = Image.new("RGB", (60, 60))
    assert (
        paste(photo, Image.new("RGBA", (8, 8), (255, 0, 0, 0)), Pose(30, 30, 20, 10, 0), "x")
        is None
    )
    assert photo.getbbox() is None


def test_a_crop_with_no_mask_takes_on_the_light_of_the_belt():
    photo, crop = Image.new("RGB", (100, 100), (60, 60, 60)), Image.new("RGB", (32, 32), (100,) * 3)
    crop.paste((200, 200, 200), (10, 10, 22, 22))
    assert paste(photo, crop, Pose(50, 50, 40, 20, 0), "wood").box == (30, 40, 70, 60)
    assert photo.getpixel((33, 50))[0] == pytest.approx(60, abs=2)
    assert photo.getpixel((50, 50))[0] == pytest.approx(120, abs=3)


def test_shares_bring_the_classes_level():
    assert balancing_shares(np.array([0.5, 0.2, 0.0]), 2) * 2 == pytest.approx([0.4, 0.7, 0.9])
    assert balancing_shares(np.array([9.0, 0.0]), 2) == pytest.approx([0.125, 0.875])


@pytest.fixture(scope="module")
def generator(smoke):
    torch.manual_seed(0)
    return Generator(smoke.generator, 3)


def test_synthetic_images_keep_real_labels_and_even_out_the_classes(demo_shards, smoke, generator):
    # Only wood is labelled in most photos, so iron is the rare class.
    photos = [
        replace(
            s, instances=tuple(i for i in s.instances if i.label in ("wood", "iron")[: 1 + (n < 6)])
        )
        for n, s in enumerate(demo_shards.samples("train"))
    ]
    generators = {Subject(label=label, kind="object"): generator for label in ("iron", "wood")}
    composer = ObjectComposer(generators, photos, smoke.synth, seed=0)
    samples = list(composer.samples(range(80)))
    assert len({sample.id for sample in samples}) == 80
    assert list(composer.samples([17])) == [samples[17]]
    counts = Counter(item.label for sample in samples for item in sample.objects)
    assert 0.75 < counts["iron"] / counts["wood"] < 1.33
    for sample in samples[:5]:
        picture = decode(sample.image)
        real = min(photos, key=lambda p: np.median(ImageChops.difference(decode(p.image), picture)))
        kept = len(real.instances)
        assert sample.instances[:kept] == real.instances
        assert (sample.source, sample.split) == ("gan-object", "train")
        for made in sample.instances[kept:]:
            assert all(
                area(intersection(made.box, i.box)) <= 0.11 * area(i.box) for i in real.instances
            )


def test_scenes_take_each_class_in_turn(generator):
    generators = {Subject(label=label, kind="scene"): generator for label in ("coal", "gangue")}
    samples = list(SceneComposer(generators, seed=0).samples(range(4)))
    assert [sample.category for sample in samples] == ["coal", "gangue"] * 2
    assert len({sample.image for sample in samples}) == 4
