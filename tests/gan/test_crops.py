import math

import numpy as np
import pytest
from PIL import Image, ImageOps

from coalray.data.boxes import bounds
from coalray.data.masks import fill
from coalray.data.sample import Instance
from coalray.gan.crops import cut_out, facing_one_way, pose_of

PLANK = (40, 20, 120, 80, 108, 96, 28, 36)  # 100 by 20, along a 3-4-5 slope


def test_a_pose_is_the_smallest_rectangle_around_the_outline():
    pose = pose_of(Instance("wood", bounds(PLANK), (PLANK,)), outlined=True)
    assert pose == pytest.approx((74, 58, 100, 20, math.atan2(3, 4)), abs=0.3, rel=0)
    assert pose.angle == pytest.approx(math.atan2(3, 4), abs=0.01)


def test_a_crop_fills_its_square_and_holds_no_belt():
    photo = Image.new("RGB", (160, 120), "blue")
    photo.paste("red", mask=fill([PLANK], photo.size))
    crop = np.asarray(
        cut_out(photo, Instance("wood", bounds(PLANK), (PLANK,)), (32, 32), outlined=True)
    )
    assert crop[5:-5, 5:-5, 3].min() > 240
    assert crop[0, :, 3].max() < 60
    assert crop[..., 0].min() > 240
    assert crop[..., 2].max() < 15


@pytest.mark.parametrize("outlined", [False, True])
def test_an_objects_mirror_images_all_face_one_way(outlined):
    photo, wedge = Image.new("RGB", (160, 120), "blue"), (30, 20, 130, 90, 120, 100, 20, 60)
    photo.paste("white", mask=fill([wedge], photo.size))
    crop = cut_out(photo, Instance("wood", bounds(wedge), (wedge,)), (32, 32), outlined)
    mirrored = [crop, ImageOps.mirror(crop)]
    if outlined:
        mirrored.append(ImageOps.flip(crop))
    assert len({picture.tobytes() for picture in mirrored}) == len(mirrored)
    assert len({facing_one_way(picture).tobytes() for picture in mirrored}) == 1


@pytest.mark.parametrize("outlined", [False, True])
@pytest.mark.parametrize("x, y", [(-50, -30), (1500, 20), (2900, 120)])
def test_a_large_photo_gives_the_same_crop_from_only_the_pixels_near_it(
    monkeypatch, outlined, x, y
):
    blotches = np.random.default_rng(0).integers(256, size=(20, 300, 3), dtype=np.uint8)
    photo = Image.fromarray(blotches).resize((3000, 200))
    plank = tuple(np.add(PLANK, (x, y) * 4).tolist())
    instance, sizes, convert = Instance("wood", bounds(plank), (plank,)), [], Image.Image.convert

    def noting_size(image, *arguments):
        sizes.append(image.width * image.height)
        return convert(image, *arguments)

    monkeypatch.setattr(Image.Image, "convert", noting_size)
    crop = np.asarray(cut_out(photo, instance, (32, 32), outlined), int)
    assert max(sizes) < 150 * 150
    monkeypatch.setattr("coalray.gan.crops._window", lambda _, size: (0, 0, *size))
    assert np.abs(crop - cut_out(photo, instance, (32, 32), outlined)).mean() < 0.5
