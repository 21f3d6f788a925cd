"""Merging across tiles, with stand-in candidates in the place of a network's."""

import numpy as np
import pytest

from coalray.data.boxes import area, intersection
from coalray.inference.postprocessing import Candidates, Postprocessing
from coalray.inference.preprocessing import Preprocessed
from coalray.inference.tiling import Tiling

WIDTH, HEIGHT = 400, 300
PIXELS = np.zeros((HEIGHT, WIDTH, 3))
TWO_TILES = Tiling(width=220, height=300, overlap=40)  # They share x from 180 to 220.


def detect(tiling, seen_by_tile, threshold=0.3):
    """Postprocess each tile's list of (box, class, score), and return the same for the photo."""
    photo = Preprocessed(PIXELS, (WIDTH, HEIGHT), (WIDTH, HEIGHT), tiling)
    rows = 1 + max(map(len, seen_by_tile))
    boxes = np.zeros((len(photo.tiles), rows, 4), np.float32)
    scores = np.zeros((len(photo.tiles), rows, 2), np.float32)
    for index, (tile, seen) in enumerate(zip(photo.tiles, seen_by_tile, strict=True)):
        for row, (box, class_id, score) in enumerate(seen):
            boxes[index, row] = (box - np.tile(tile[:2], 2)) / np.tile(tiling.size, 2)
            scores[index, row, class_id] = score
    candidates = Candidates.of_tiles({"boxes": boxes, "scores": scores})
    thresholds = {"iron": threshold, "wood": threshold}
    found = Postprocessing(box_voting=True).postprocess(candidates, photo, thresholds)
    return [(item.box, item.class_id, item.confidence) for item in found.predictions]


def scattered(random):
    """Draw boxes from 10 to 250 pixels across that do not overlap each other."""
    boxes = []
    for _ in range(25):
        size = np.exp(random.uniform(np.log(10), np.log(250), 2))
        corner = random.uniform(0, (WIDTH, HEIGHT) - size)
        box = (*corner, *(corner + size))
        if not any(area(intersection(box, other)) for other in boxes):
            boxes.append(box)
    return boxes


@pytest.mark.parametrize("seed", range(60))
def test_each_object_is_reported_once_and_whole_wherever_the_borders_fall(seed):
    random = np.random.default_rng(seed)
    width, height = random.integers(90, 260, 2).tolist()
    tiling = Tiling(width=width, height=height, overlap=int(random.integers(20, 60)))
    objects = [(box, int(random.integers(2))) for box in scattered(random)]
    seen_by_tile = []
    for tile in tiling.tiles((WIDTH, HEIGHT)):
        pieces = [(intersection(box, tile), class_id) for box, class_id in objects]
        seen_by_tile.append(
            [
                (piece + random.uniform(-1, 1, 4), class_id, random.uniform(0.4, 1))
                for piece, class_id in pieces
                if min(piece[2] - piece[0], piece[3] - piece[1]) > 3
            ]
        )
    found = detect(tiling, seen_by_tile)
    assert len(found) == len(objects)
    for box, class_id in objects:
        assert (pytest.approx(box, abs=1.01), class_id) in [item[:2] for item in found]
    confidences = [confidence for _, _, confidence in found]
    assert confidences == sorted(confidences, reverse=True)


@pytest.mark.parametrize("piece_class", [0, 1])
def test_a_piece_gives_way_to_the_whole_whatever_its_class_and_score(piece_class):
    whole = (200, 50, 230, 80)
    found = detect(TWO_TILES, [[((200, 50, 220, 80), piece_class, 0.9)], [(whole, 0, 0.5)]])
    assert found == [(whole, 0, 0.5)]


def test_a_piece_that_stops_short_of_the_border_is_no_extra_box():
    whole = (195, 50, 260, 80)
    found = detect(TWO_TILES, [[((195, 50, 214, 80), 0, 0.9)], [(whole, 0, 0.5)]])
    assert found == [(whole, 0, 0.9)]


def test_an_object_at_the_photos_own_edge_is_not_a_piece():
    assert detect(TWO_TILES, [[((0, 0, 20, 300), 0, 0.5)], []]) == [((0, 0, 20, 300), 0, 0.5)]


def test_two_slanted_rods_side_by_side_are_each_joined():
    left = [((100, 0, 220, 120), 0, 0.9), ((100, 170, 220, 250), 0, 0.6)]
    right = [((180, 80, 300, 200), 0, 0.9), ((180, 220, 300, 300), 0, 0.6)]
    found = detect(TWO_TILES, [left, right])
    assert [box for box, _, _ in found] == [(100, 0, 300, 200), (100, 170, 300, 300)]


@pytest.mark.parametrize("threshold", [0.001, 0.3, 0.7])
@pytest.mark.parametrize("score, right", [(0.25, 300), (0.1, 220)])
def test_a_joined_box_is_the_same_whatever_the_threshold(threshold, score, right):
    pieces = [[((100, 50, 220, 80), 0, 0.8)], [((180, 50, 300, 80), 0, score)]]
    assert detect(TWO_TILES, pieces, threshold) == [((100, 50, right, 80), 0, 0.8)]


def test_a_clear_belt_gives_nothing():
    assert detect(TWO_TILES, [[], []]) == []
