from collections import Counter

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision.ops import masks_to_boxes

from coalray.data.boxes import bounds
from coalray.data.images import encode
from coalray.data.masks import fill
from coalray.data.sample import Instance, Sample
from coalray.detector.augment import batch, follow, mosaic_grid
from coalray.detector.image_cache import ImageCache
from coalray.detector.targets import BACKGROUND, IGNORED
from coalray.inference.preprocessing import Preprocessing

SIZE = 160, 96
BLOCK, ROD = (60, 40, 140, 40, 140, 80, 60, 80), (70, 40, 90, 40, 150, 100, 130, 100)


def photo(*labels, polygon=BLOCK, outlined=False):
    """Narrower than the input, so it is padded."""
    instances = tuple(Instance(name, bounds(polygon), (polygon,) * outlined) for name in labels)
    picture = fill([polygon], (240, 192)).point(lambda value: value * 150 // 255)
    return Sample("", encode(picture, "PNG"), 240, 192, "train", instances)


def bank(photos, balance=0):
    preprocessing = Preprocessing(width=SIZE[0], height=SIZE[1], fit="pad")
    return ImageCache(photos, ["iron", "wood"], preprocessing, balance, torch.device("cpu"))


def views(sample, whole, mosaics, grid=(2, 1), turns=1, jitter=True):
    random, photos = np.random.default_rng(0), bank([sample])
    images, targets = batch(
        lambda n: photos.draw(n, random), whole, mosaics, SIZE, grid, turns, jitter, random
    )
    return images[:, 0], targets.boxes * torch.tensor(SIZE * 2), targets.labels


@pytest.mark.parametrize("polygon, outlined", [(BLOCK, False), (BLOCK, True), (ROD, True)])
def test_boxes_follow_their_pixels_and_only_outlined_objects_take_any_angle(polygon, outlined):
    images, boxes, labels = views(photo("wood", polygon=polygon, outlined=outlined), 40, 0)
    lit = images > images.amax(dim=(1, 2), keepdim=True) / 2
    expected = masks_to_boxes(lit) + torch.tensor([0, 0, 1, 1])
    assert (boxes[:, 0] - expected).abs().max() < 3
    assert (boxes[:, 0] - expected).abs().median() < 0.6
    assert labels.unique().tolist() == [2]
    sides = expected[:, 2:] - expected[:, :2]
    assert set((sides[:, 0] > sides[:, 1]).tolist()) == {True, False}
    assert ((lit.sum(dim=(1, 2)) / sides.prod(dim=1)).min() > 0.9) == (not outlined)


def test_without_jitter_a_photo_is_only_flipped():
    images, boxes, _ = views(photo("wood"), 40, 0, turns=0, jitter=False)
    flipped = {(x0, y0, x0 + 40, y0 + 20) for x0 in (50, 70) for y0 in (20, 56)}
    assert set(map(tuple, boxes[:, 0].round().tolist())) == flipped
    assert images.amax(dim=(1, 2)).tolist() == pytest.approx([150] * 40, abs=0.1)


def test_each_window_of_a_mosaic_holds_its_object_and_nothing_lit_is_unlabelled():
    images, boxes, labels = views(photo("iron"), 0, 10, grid=(3, 2))
    assert labels.tolist() == [[1] * 6] * 10
    for image, own in zip(images, boxes.round().int(), strict=True):
        for x0, y0, x1, y1 in own:
            assert image[y0:y1, x0:x1].median() > 75
        for x0, y0, x1, y1 in own:
            image[max(0, y0 - 1) : y1 + 1, max(0, x0 - 1) : x1 + 1] = 0
        assert image.max() < 75


@pytest.mark.parametrize(
    "centre, box, label",
    [
        ((50, 30), (5, 5, 45, 25), 2),
        ((65, 30), (0, 5, 30, 25), 2),
        ((85, 30), (0, 5, 10, 25), IGNORED),
        ((100, 30), None, BACKGROUND),
        ((50, 60), None, BACKGROUND),
    ],
)
def test_an_object_mostly_out_of_the_window_is_ignored_and_then_gone(centre, box, label):
    picks = bank([photo("wood")]).draw(1, np.random.default_rng(0))
    boxes, labels = follow(picks, np.eye(2)[None], np.array([centre]), np.array([(50, 30)]))
    assert labels.item() == label
    assert box is None or boxes[0, 0] == pytest.approx(box)


@pytest.mark.parametrize("balance, iron", [(0, 0.08), (0.5, 0.2), (1, 0.4)])
def test_rare_classes_are_drawn_more_often_and_clear_belts_keep_their_share(balance, iron):
    photos = bank([photo("iron")] * 2 + [photo("wood")] * 18 + [photo()] * 5, balance)
    drawn = Counter(p.labels.classes.sum() for p in photos.draw(4000, np.random.default_rng(0)))
    assert (drawn[1] / 4000, drawn[0] / 4000) == pytest.approx((iron, 0.2), abs=0.025)


@pytest.mark.parametrize("side, grid", [(10, (3, 3)), (60, (2, 1)), (150, (1, 1))])
def test_a_mosaic_has_fewer_windows_for_larger_objects(side, grid):
    assert mosaic_grid(SIZE, np.array([side, side])) == grid


@pytest.mark.parametrize("orientation, turn", [(1, 0), (6, 90)])
def test_a_large_jpeg_is_framed_as_its_full_picture_would_be(orientation, turn, tmp_path):
    upright, exif = Image.linear_gradient("L").resize((900, 1200)), Image.Exif()
    exif[0x0112] = orientation
    upright.rotate(turn, expand=True).save(tmp_path / "a.jpg", exif=exif)
    preprocessing = Preprocessing(width=160, height=96, fit="pad")
    ours, plain = (
        preprocessing.preprocess((tmp_path / "a.jpg").read_bytes()),
        preprocessing.preprocess(upright),
    )
    assert ours[1:] == plain[1:] == ((72, 96), (900, 1200))
    assert np.abs(ours.pixels.astype(int) - plain.pixels).max() <= 2
    assert np.unique(ours.pixels[:, 72:]) == pytest.approx([127.5], abs=1)


def test_a_pillow_image_of_twelve_bits_is_framed_as_its_file_is():
    deep = Image.fromarray(np.arange(4000, dtype=np.uint16).reshape(50, 80))
    preprocessing = Preprocessing(width=160, height=96, fit="pad")
    assert np.array_equal(
        preprocessing.preprocess(deep).pixels, preprocessing.preprocess(encode(deep, "PNG")).pixels
    )
