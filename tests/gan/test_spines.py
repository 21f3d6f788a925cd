import math

import numpy as np
import pytest
from PIL import Image, ImageDraw

from coalray.data.images import decode
from coalray.data.sample import Instance
from coalray.data.shards import ShardManifest, Shards, checksums, write_shards
from coalray.gan.crops import MARGIN, cut_out, spine_of
from coalray.gan.dataset import load_dataset
from coalray.gan.spec import GeneratorSpec
from coalray.gan.spines import bend
from coalray.store.address import open_folder
from tests.rods import THICKNESS, arc, rod_photo, rod_photos


def cropped_mask(image):
    mask = image.getchannel(len(image.mode) - 1).point(lambda alpha: 255 * (alpha > 127))
    return mask.crop(mask.getbbox())


@pytest.mark.parametrize("gap", [False, True])
def test_the_spine_of_an_arc_has_its_length_and_its_turn(gap):
    mask = arc(radius=70, start=20, end=200)
    if gap:
        ImageDraw.Draw(mask).rectangle((120, 150, 135, 200), fill=0)
    spine = spine_of(rod_photo(mask).objects[0])
    assert spine.length == pytest.approx(70 * math.pi, rel=0.06)
    assert spine.breadth == pytest.approx(THICKNESS, abs=4)
    assert abs(spine.directions[-3] - spine.directions[2]) == pytest.approx(2.65, abs=0.3)


@pytest.mark.parametrize(
    "polygon",
    [
        (20, 40, 200, 90, 197, 100, 17, 50),
        (20, 20, 90, 20, 90, 80, 20, 80),
        (20, 20, 120, 20, 20, 90),
        (5, 5, 5.2, 5, 5.2, 5.1),
    ],
    ids=["a plank", "a brick", "a wedge", "a speck"],
)
def test_what_a_rectangle_holds_is_not_straightened(polygon):
    x, y = polygon[0::2], polygon[1::2]
    assert spine_of(Instance("x", (min(x), min(y), max(x), max(y)), (polygon,))) is None


@pytest.mark.parametrize("start", [0, 75, 190])
def test_a_straightened_rod_fills_its_crop_and_bends_back_into_its_shape(start):
    mask = arc(start=start, end=start + 220)
    photo = rod_photo(mask)
    spine = spine_of(photo.objects[0])
    strip = cut_out(decode(photo.image), photo.objects[0], (256, 16), True, spine)
    assert np.asarray(strip)[..., 3].mean() / 255 > 0.45

    ours, original = cropped_mask(bend(strip, spine, MARGIN)), cropped_mask(mask)
    assert ours.size == pytest.approx(original.size, abs=3)
    ours, original = np.asarray(ours.resize(original.size, Image.NEAREST)), np.asarray(original)
    assert (ours & original).sum() / (ours | original).sum() > 0.75


@pytest.mark.parametrize("shaped, size", [(False, (32, 32)), (True, (8, 128))])
def test_a_generators_images_take_the_shape_of_its_class(tmp_path, shaped, size):
    folder = open_folder(tmp_path)
    shards = write_shards(folder, "train", rod_photos(3))
    ShardManifest(files=checksums(shards), classes=["rod"], shards=shards).save(folder)
    spec = GeneratorSpec(label="rod", kind="object", outlined=True, shaped=shaped)
    assert load_dataset(spec, Shards(folder), 32).images.shape == (3, 4, *size)
