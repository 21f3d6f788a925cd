import math
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageOps

from coalray.data.boxes import bounds
from coalray.data.masks import fill
from coalray.data.sample import Instance, Sample
from coalray.gan.crops import cut, facing_one_way, pose_of
from coalray.gan.spec import GeneratorSpec, choose_specs

PLANK = (40, 20, 120, 80, 108, 96, 28, 36)  # 100 by 20, along a 3-4-5 slope


def test_the_demo_gives_the_papers_six_generators(demo_index, smoke):
    specs, skipped = choose_specs(demo_index.split("train"), demo_index.classes, smoke.generator)
    assert [s.title for s in specs] == ["bag", "coal", "gangue", "iron", "wood", "multi"]
    assert [s.outlined for s in specs] == [True] * 5 + [False]
    assert not skipped


def test_a_setting_makes_every_generator_a_scene_generator(demo_index, smoke):
    settings = smoke.generator.model_copy(update={"kind": "scene"})
    specs, _ = choose_specs(demo_index.split("train"), demo_index.classes, settings)
    assert [spec.kind for spec in specs] == ["scene"] * 6


def test_a_rare_class_is_skipped_and_few_outlines_give_no_mask(smoke):
    boxed = Sample("a", b"", 9, 9, "train", (Instance("wood", (0, 0, 5, 5)),))
    outlined = replace(boxed, instances=(Instance("wood", bounds(PLANK), (PLANK,)),))
    rare = replace(boxed, instances=(Instance("iron", (0, 0, 5, 5)),))
    photos = [boxed] * 7 + [outlined] * 3 + [rare] * 9
    specs, skipped = choose_specs(photos, ["iron", "wood"], smoke.generator)
    assert specs == [GeneratorSpec(label="wood", kind="object", outlined=False)]
    assert skipped["iron"] == "it needs 10 training examples and has 9"


def test_a_pose_is_the_smallest_rectangle_around_the_outline():
    pose = pose_of(Instance("wood", bounds(PLANK), (PLANK,)), outlined=True)
    assert pose == pytest.approx((74, 58, 100, 20, math.atan2(3, 4)), abs=0.3, rel=0)
    assert pose.angle == pytest.approx(math.atan2(3, 4), abs=0.01)


def test_a_crop_fills_its_square_and_holds_no_belt():
    photo = Image.new("RGB", (160, 120), "blue")
    photo.paste("red", mask=fill([PLANK], photo.size))
    crop = np.asarray(cut(photo, Instance("wood", bounds(PLANK), (PLANK,)), 32, outlined=True))
    assert crop[5:-5, 5:-5, 3].min() > 240
    assert crop[0, :, 3].max() < 60
    assert crop[..., 0].min() > 240
    assert crop[..., 2].max() < 15


@pytest.mark.parametrize("outlined", [False, True])
def test_an_objects_mirror_images_all_face_one_way(outlined):
    photo, wedge = Image.new("RGB", (160, 120), "blue"), (30, 20, 130, 90, 120, 100, 20, 60)
    photo.paste("white", mask=fill([wedge], photo.size))
    crop = cut(photo, Instance("wood", bounds(wedge), (wedge,)), 32, outlined)
    mirrored = [crop, ImageOps.mirror(crop), *[ImageOps.flip(crop)] * outlined]
    assert len({picture.tobytes() for picture in mirrored}) == len(mirrored)
    assert len({facing_one_way(picture).tobytes() for picture in mirrored}) == 1
