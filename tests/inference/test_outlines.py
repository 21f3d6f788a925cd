import numpy as np
import pytest
import supervision

from coalray.data.masks import fill
from coalray.inference.outlines import outline
from coalray.inference.postprocessing import Candidates, Postprocessing
from coalray.inference.preprocessing import Preprocessed
from coalray.inference.tiling import Tiling

SIZE = 28


def disc(x, y, radius, xs, ys):
    """Return the signed distance from the disc's edge on a grid, which is positive inside."""
    return np.float32(radius - np.hypot(xs - x, ys[:, None] - y))


def disc_mask(x, y, radius):
    centres = (np.arange(SIZE) + 0.5) / SIZE
    return disc(x, y, radius, centres, centres)


def test_an_outline_follows_the_mask_between_its_cells_with_few_corners():
    corners = outline(disc_mask(0.45, 0.55, 0.4))
    assert np.hypot(*(corners - (0.45, 0.55)).T) == pytest.approx(0.4, abs=0.002)
    assert 12 <= len(corners) <= 32


def test_only_the_largest_part_is_outlined_and_its_hole_is_not():
    ring = np.minimum(disc_mask(0.6, 0.6, 0.3), -disc_mask(0.6, 0.6, 0.2))
    corners = outline(np.maximum(disc_mask(0.15, 0.15, 0.1), ring))
    assert np.hypot(*(corners - 0.6).T) == pytest.approx(0.3, abs=0.002)


def test_a_full_mask_is_outlined_on_its_box():
    corners = outline(np.full((SIZE, SIZE), 3, np.float32))
    assert np.abs(corners - 0.5).max(axis=1) == pytest.approx(0.5)


@pytest.mark.parametrize("seed", range(30))
def test_any_mask_gives_at_least_three_corners_within_its_box(seed):
    random = np.random.default_rng(seed)
    mask = np.float32(random.normal(random.uniform(-5, 1), 1, (SIZE, SIZE)))
    corners = outline(mask.round() if seed % 2 else mask)  # Rounding makes some logits exactly 0.
    assert len(corners) >= 3
    assert ((corners >= -1e-9) & (corners <= 1 + 1e-9)).all()


def reply_for(photo, logits_at, boxes):
    """Postprocess one box for each tile, whose single basis is `logits_at` the resized pixels."""
    bases, fractions = [], []
    for (x0, y0, x1, y1), box in zip(photo.tiles, boxes, strict=True):
        bases.append([logits_at(np.arange(x0 + 2, x1, 4), np.arange(y0 + 2, y1, 4))])
        fractions.append(np.subtract(box, (x0, y0) * 2) / ((x1 - x0, y1 - y0) * 2))
    count = len(boxes)
    attention = np.zeros((count, 1, 2, 2), np.float32)
    candidates = Candidates(
        np.float32(fractions), np.ones((count, 1)), np.float32(bases), attention
    )
    postprocessing = Postprocessing(box_voting=True, mask_size=SIZE)
    return postprocessing.postprocess(candidates, photo, {"iron": 0.5})


@pytest.mark.parametrize(
    "tiling, boxes",
    [
        (None, [(60, 10, 140, 90)]),
        (Tiling(width=112, height=120, overlap=24), [(60, 10, 112, 90), (88, 10, 140, 90)]),
    ],
)
def test_supervision_reads_the_mask_in_the_photos_own_pixels(tiling, boxes):
    photo = Preprocessed(np.zeros((120, 200, 3)), (200, 100), (600, 300), tiling)
    reply = reply_for(photo, lambda xs, ys: disc(100, 50, 38, xs, ys), boxes)
    (mask,) = supervision.Detections.from_inference(reply.model_dump()).mask
    expected = disc(300, 150, 114, np.arange(600) + 0.5, np.arange(300) + 0.5) > 0
    assert (mask & expected).sum() / (mask | expected).sum() > 0.97


def test_an_empty_mask_is_outlined_by_its_box():
    photo = Preprocessed(np.zeros((120, 200, 3)), (200, 120), (200, 120))
    reply = reply_for(photo, lambda xs, ys: disc(0, 0, -1, xs, ys), [(60, 10, 140, 90)])
    points = [value for point in reply.predictions[0].points for value in (point.x, point.y)]
    assert fill([points], (200, 120)).getbbox() == (60, 10, 140, 90)
    (mask,) = supervision.Detections.from_inference(reply.model_dump()).mask
    assert mask[10:90, 60:140].all()
