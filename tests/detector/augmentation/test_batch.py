from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.nn import functional as F
from torchvision.ops import masks_to_boxes

from coalray.data.perspective import Perspective
from coalray.detector.augmentation.affine import Affine
from coalray.detector.augmentation.batch import BatchSpec, augment
from coalray.detector.augmentation.labels import transform_boxes
from coalray.detector.augmentation.mosaic import mosaic_grid
from coalray.detector.data.sampler import ClassBalancedSampler
from coalray.detector.targets import BACKGROUND, IGNORED
from tests.detector.photos import BLOCK, ROD, SIZE, cache, photo

PLAIN = BatchSpec(
    size=SIZE,
    plain_images=0,
    mosaics=0,
    grid=(2, 1),
    rotation_probability=1,
    jitter=True,
    perspective=Perspective(),
    mask_size=None,
    device=torch.device("cpu"),
)


def batch(sample, **changes):
    random, spec = np.random.default_rng(0), replace(PLAIN, **changes)
    sampler = ClassBalancedSampler(cache([sample], with_masks=bool(spec.mask_size)), balance=0)
    return augment(lambda count: sampler.sample(count, random), spec, random)


def augmented(sample, **changes):
    """Return one channel of the images, the boxes in pixels, and the labels."""
    images, targets = batch(sample, **changes)
    height, width = images.shape[2:]
    return images[:, 0], targets.boxes * torch.tensor([width, height] * 2), targets.labels


@pytest.mark.parametrize("polygon, outlined", [(BLOCK, False), (BLOCK, True), (ROD, True)])
def test_boxes_follow_their_pixels_and_only_outlined_objects_take_any_angle(polygon, outlined):
    images, boxes, labels = augmented(
        photo("wood", polygon=polygon, outlined=outlined), plain_images=40
    )
    lit = images > images.amax(dim=(1, 2), keepdim=True) / 2
    expected = masks_to_boxes(lit) + torch.tensor([0, 0, 1, 1])
    assert (boxes[:, 0] - expected).abs().max() < 3
    assert (boxes[:, 0] - expected).abs().median() < 0.6
    assert labels.unique().tolist() == [2]
    sides = expected[:, 2:] - expected[:, :2]
    assert set((sides[:, 0] > sides[:, 1]).tolist()) == {True, False}
    assert ((lit.sum(dim=(1, 2)) / sides.prod(dim=1)).min() > 0.9) == (not outlined)


def test_without_jitter_a_photo_is_only_flipped():
    images, boxes, _ = augmented(
        photo("wood"), plain_images=40, rotation_probability=0, jitter=False
    )
    flipped = {(x0, y0, x0 + 40, y0 + 20) for x0 in (50, 70) for y0 in (20, 56)}
    assert set(map(tuple, boxes[:, 0].round().tolist())) == flipped
    assert images.amax(dim=(1, 2)).tolist() == pytest.approx([150] * 40, abs=0.1)


def test_each_window_of_a_mosaic_holds_its_object_and_nothing_lit_is_unlabelled():
    images, boxes, labels = augmented(photo("iron"), mosaics=10, grid=(3, 2))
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
    shift = Affine(matrices=np.eye(2)[None], centres=np.array([centre]))
    boxes, labels = transform_boxes(cache([photo("wood")]).labels, shift, np.array([(50, 30)]))
    assert labels.item() == label
    assert box is None or boxes[0, 0] == pytest.approx(box)


@pytest.mark.parametrize("side, grid", [(10, (3, 3)), (60, (2, 1)), (150, (1, 1))])
def test_a_mosaic_has_fewer_windows_for_larger_objects(side, grid):
    assert mosaic_grid(SIZE, np.array([side, side])) == grid


TRIANGLE = 60, 40, 140, 40, 60, 120


def test_a_window_smaller_than_the_photo_shows_its_object_where_its_box_is():
    images, boxes, labels = augmented(photo("wood"), plain_images=40, size=(64, 64))
    expected = masks_to_boxes(images > 75) + torch.tensor([0, 0, 1, 1])
    assert labels.unique().tolist() == [2]
    assert (boxes[:, 0] - expected).abs().max() < 2


@pytest.mark.parametrize("layout", [{"plain_images": 20}, {"mosaics": 10, "grid": (3, 2)}])
def test_masks_follow_their_pixels_through_turns_flips_and_the_edges_of_mosaics(layout):
    images, targets = batch(photo("wood", polygon=TRIANGLE, outlined=True), mask_size=16, **layout)
    ious = []
    for image, row in (targets.labels > 0).nonzero():
        x0, y0, x1, y1 = (targets.boxes[image, row] * torch.tensor(SIZE * 2)).round().int()
        lit = F.interpolate(images[None, image, :1, y0:y1, x0:x1], (16, 16), mode="bilinear") > 75
        mask = targets.masks[image, row] > 0.5
        ious.append((lit & mask).sum() / (lit | mask).sum())
    assert len(ious) >= 20 and min(ious) > 0.75 and np.mean(ious) > 0.9


def test_an_object_without_a_polygon_and_a_clear_photo_have_empty_masks():
    for sample in photo("wood"), photo():
        _, targets = batch(sample, plain_images=2, mask_size=16)
        assert targets.masks.shape == (2, 1, 16, 16) and not targets.masks.any()


@pytest.mark.parametrize("outlined", [False, True])
def test_a_camera_along_the_belt_never_shows_things_upside_down(outlined):
    sample = photo("wood", polygon=TRIANGLE, outlined=outlined)
    images, boxes, _ = augmented(sample, plain_images=40, perspective=Perspective(downwards=1))
    heavy_sides = set()
    for image, (x0, y0, x1, y1) in zip(images, boxes[:, 0].round().int(), strict=True):
        lit = (image[y0:y1, x0:x1] > 75).nonzero().float().mean(dim=0)
        heavy_sides.add((bool(lit[0] < (y1 - y0) / 2), bool(lit[1] < (x1 - x0) / 2)))
    assert heavy_sides == {(True, True), (True, False)}
