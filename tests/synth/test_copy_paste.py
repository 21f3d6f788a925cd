from collections import Counter
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw

from coalray.data.images import decode
from coalray.data.masks import fill
from coalray.data.perspective import Perspective
from coalray.data.sample import Instance
from coalray.gan.crops import Pose, cut_out, pose_of
from coalray.gan.models.build import build_architecture
from coalray.gan.spec import GeneratorSpec
from coalray.synth.blending import Appearance, appearance_of
from coalray.synth.canvas import Canvas, ObjectCrop
from coalray.synth.copy_paste import balancing_probabilities
from coalray.synth.mix import Mixer
from coalray.synth.object_sources import GeneratedSource
from coalray.synth.placement import PlacementPrior

PLANK = Instance("wood", (20, 40, 100, 60), ((20, 40, 100, 40, 100, 60, 20, 60),))


def disc():
    crop = Image.new("RGBA", (32, 32), (200, 200, 200, 0))
    ImageDraw.Draw(crop).ellipse((2, 2, 29, 29), (200, 200, 200))
    return crop


def add(canvas, crop, pose, light=0, grain=0):
    return canvas.paste(
        ObjectCrop("coal", crop, Appearance(light, grain)), pose, np.random.default_rng(0)
    )


def belt(*instances, grey=0):
    return Canvas(Image.new("RGB", (120, 90), (grey,) * 3), instances)


@pytest.fixture(scope="module")
def photos(demo_shards):
    return list(demo_shards.samples("train"))


@pytest.mark.parametrize("seed", range(10))
def test_the_box_sits_on_the_pasted_object(seed):
    pose = Pose(*np.random.default_rng(seed).uniform((5, 5, 30, 12, 0), (115, 85, 70, 30, 6.3)))
    canvas = belt()
    assert add(canvas, disc(), pose)
    lit = canvas.photo.point(lambda value: 255 * (value > 100)).getbbox()
    assert canvas.instances[0].box == pytest.approx(lit, abs=1.1)


def test_a_real_object_cut_out_and_pasted_back_lies_where_it_lay(photos):
    for sample in photos[:6]:
        for item in sample.objects:
            canvas = Canvas(Image.new("RGB", (320, 240)), ())
            assert add(
                canvas, cut_out(decode(sample.image), item, (64, 64), True), pose_of(item, True)
            )
            assert canvas.instances[0].box == pytest.approx(item.box, abs=2.1)


@pytest.mark.parametrize("x, right, parts", [(95, 77, 1), (60, 100, 2)])
def test_a_covered_object_keeps_only_what_is_still_in_sight(x, right, parts):
    canvas = belt(PLANK)
    assert add(canvas, disc(), Pose(x, 50, 70, 36 if x > 90 else 20, np.pi / 2))
    under, over = canvas.instances
    assert (under.box, len(under.polygons)) == (pytest.approx((20, 40, right, 60), abs=1.1), parts)
    assert (
        np.asarray(fill(under.polygons, (120, 90))) & fill(over.polygons, (120, 90))
    ).sum() < 50 * 255


@pytest.mark.parametrize(
    "other, crop, pose",
    [
        (PLANK, disc(), Pose(60, 50, 70, 40, 0)),
        (replace(PLANK, polygons=()), disc(), Pose(60, 50, 20, 20, 0)),
        (PLANK, disc().convert("RGB"), Pose(60, 50, 20, 20, 0)),
        (PLANK, Image.new("RGBA", (8, 8), (255, 0, 0, 0)), Pose(30, 15, 20, 10, 0)),
    ],
    ids=["hides most", "on a box", "a box on it", "an empty mask"],
)
def test_what_would_spoil_a_label_changes_nothing(other, crop, pose):
    canvas = belt(other)
    assert not add(canvas, crop, pose)
    assert (canvas.instances, canvas.photo.getbbox()) == ([other], None)


def test_a_crop_with_no_mask_takes_on_the_light_of_the_belt():
    crop = Image.new("RGB", (32, 32), (100,) * 3)
    crop.paste((200, 200, 200), (10, 10, 22, 22))
    canvas = belt(grey=60)
    assert add(canvas, crop, Pose(50, 50, 40, 20, 0))
    assert canvas.instances[0].box == (30, 40, 70, 60)
    assert canvas.photo.getpixel((33, 50))[0] == pytest.approx(60, abs=2)
    assert canvas.photo.getpixel((50, 50))[0] == pytest.approx(120, abs=3)


def test_an_object_is_dimmed_on_a_darker_belt_and_gets_the_grain_of_real_ones():
    pose, same, darker = Pose(60, 45, 50, 50, 0), belt(grey=40), belt(grey=40)
    assert add(same, disc(), pose, light=40) and add(darker, disc(), pose, light=70, grain=4)
    ours, theirs = (np.mean(one.photo.crop((50, 35, 70, 55))) for one in (darker, same))
    assert ours / theirs == pytest.approx(0.79, abs=0.02)
    assert appearance_of(darker.photo, darker.instances[0]).grain == pytest.approx(4, abs=1)


def test_a_mask_is_exactly_as_large_as_its_outline():
    assert fill(PLANK.polygons, (120, 90)).getbbox() == PLANK.box


def test_the_probabilities_bring_the_classes_level():
    assert balancing_probabilities(np.array([0.5, 0.2, 0.0]), 2) * 2 == pytest.approx(
        [0.4, 0.7, 0.9]
    )
    assert balancing_probabilities(np.array([9.0, 0.0]), 2) == pytest.approx([0.125, 0.875])


def test_pasted_images_keep_real_labels_even_out_the_classes_and_stay_on_the_belt(photos, smoke):
    # Only wood is labelled in most photos, so iron is the rare class.
    def keeping(labels, photo):
        return replace(photo, instances=tuple(i for i in photo.instances if i.label in labels))

    with_iron = [keeping({"wood", "iron"}, photo) for photo in photos[:6]]
    photos = with_iron + [keeping({"wood"}, photo) for photo in photos[6:]]
    settings = smoke.synth.model_copy(update={"mix": "paste"})
    mixer = Mixer({}, PlacementPrior(photos, 1024, 0), None, settings, seed=0)
    samples = list(mixer.samples(range(60)))
    assert len({sample.id for sample in samples}) == 60
    assert list(mixer.samples([17])) == [samples[17]]
    objects = [item for sample in samples for item in sample.objects]
    counts = Counter(item.label for item in objects)
    assert 0.75 < counts["iron"] / counts["wood"] < 1.33
    assert all(50 < (item.box[0] + item.box[2]) / 2 < 270 for item in objects)
    for sample in samples[:5]:
        picture = np.asarray(decode(sample.image), int)
        real = min(photos, key=lambda p: np.median(np.abs(decode(p.image) - picture)))
        assert [i.label for i in sample.instances[: len(real.objects)]] == [
            i.label for i in real.objects
        ]
        assert (sample.source, sample.split) == ("paste", "train")


@pytest.mark.parametrize("spoil", [None, "colour", "split", "empty"])
def test_a_generated_sample_unlike_any_real_object_is_passed_over(photos, spoil):
    spec = GeneratorSpec(label="wood", kind="object", outlined=True)
    examples = PlacementPrior(photos, 1024, 0).real_objects(spec)
    crop = torch.tensor(
        np.asarray(cut_out(decode(examples[0].photo.image), examples[0].instance, (32, 32), True))
    )
    if spoil:
        spoilt = {
            "colour": np.s_[..., 0],
            "split": np.s_[:, [10, 11, 20, 21], 3],
            "empty": np.s_[..., 3],
        }
        crop[spoilt[spoil]] = 0
    source = GeneratedSource(
        spec, examples, SimpleNamespace(draw=lambda *_: crop.movedim(-1, 0)[None])
    )
    assert (source.sample((320, 240), Perspective(), np.random.default_rng(0)) is None) == bool(
        spoil
    )


def test_scenes_take_each_class_in_turn(smoke):
    generator = build_architecture(smoke.generator).generator(channels=3).eval()
    generators = {
        GeneratorSpec(label=label, kind="scene"): generator for label in ("coal", "gangue")
    }
    samples = list(Mixer(generators, None, None, smoke.synth, seed=0).samples(range(4)))
    assert [sample.category for sample in samples] == ["coal", "gangue"] * 2
    assert len({sample.image for sample in samples}) == 4
