"""Merging the boxes of overlapping tiles, so that each object is reported once and whole.

Shapes name D boxes and T tiles. All coordinates are in the resized photo's pixels.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

MIN_JOINING_FRACTION = 0.25
"""A box shapes its object only if its score is at least this fraction of the object's best.

Postprocessing admits boxes down to this fraction of the threshold, as it does for box voting.
"""
_MARGIN = 4.0
"""A box that ends this near a border between tiles, half the finest stride, is taken to be cut."""
_MIN_IOU_OF_PIECES = 0.1
"""Two pieces of a slanted rod have boxes that share little, even where both tiles see them."""
_INWARDS = np.array([1, 1, -1, -1])
"""The direction from a box's left, top, right and bottom sides to its inside."""


class Merged(NamedTuple):
    """One object, as indices of the boxes that it was merged from."""

    most_confident: int
    parts: list[int]
    """The boxes whose bounds are its box. There is only one if some tile sees the whole object."""


def merge_tiles(
    boxes: NDArray[np.float64],
    scores: NDArray[np.float32],
    class_ids: NDArray[np.intp],
    *,
    tile_ids: NDArray[np.intp],
    tiles: NDArray[np.intp],
    iou_threshold: float,
) -> list[Merged]:
    """Group the boxes (D, 4) that NMS kept in each tile, which are sorted by descending score."""
    views = _views(tiles)
    # How far each side of each box lies inside each tile, as (D, T, 4).
    clearances = (boxes[:, None] - views) * _INWARDS
    own_clearances = clearances[np.arange(len(boxes)), tile_ids]
    kept = ~_is_seen_better(clearances, own_clearances)

    first, second = _touching_pairs(boxes, class_ids, tile_ids, kept)
    shared_views = _intersection(views[tile_ids[first]], views[tile_ids[second]])
    ious = _iou_within(boxes[first], boxes[second], shared_views)
    is_cut = own_clearances < _MARGIN
    second_continues = (is_cut[first] & (clearances[second, tile_ids[first]] < 0)).any(axis=1)
    first_continues = (is_cut[second] & (clearances[first, tile_ids[second]] < 0)).any(axis=1)
    agree = ious > np.where(first_continues & second_continues, _MIN_IOU_OF_PIECES, iou_threshold)
    # The weaker score counts too, or a faint box could take a confident one's place in a group.
    order = np.argsort(-(ious * scores[second])[agree], kind="stable")
    pairs = np.column_stack([first, second])[agree][order]

    merged = []
    for members in _groups(np.flatnonzero(kept).tolist(), pairs.tolist(), tile_ids.tolist()):
        best = members[0]
        strong = [box for box in members if scores[box] >= MIN_JOINING_FRACTION * scores[best]]
        clearest = max(strong, key=lambda box: own_clearances[box].min())
        beyond = [box for box in strong if clearances[box, tile_ids[clearest]].min() < 0]
        merged.append(Merged(best, parts=sorted({clearest, *beyond})))
    return merged


def _views(tiles: NDArray[np.intp]) -> NDArray[np.float64]:
    """Move the tiles' outer borders to infinity, because only the inner ones cut an object."""
    outer_borders = np.concatenate([tiles[:, :2].min(axis=0), tiles[:, 2:].max(axis=0)])
    return np.where(tiles == outer_borders, -np.inf * _INWARDS, tiles)


def _is_seen_better(
    clearances: NDArray[np.float64], own_clearances: NDArray[np.float64]
) -> NDArray[np.bool_]:
    """Tell which boxes their own tile cuts, while another tile sees all of them and further.

    Such a box is dropped in favour of what that tile found, because a piece of an object is often
    taken for something else.
    """
    # Without the doubled margin, two tiles that disagree a little could each defer to the other.
    is_clear = clearances > 2 * _MARGIN
    own = own_clearances[:, None]
    loses_nothing = (is_clear | (clearances >= own)).all(axis=2)
    sees_further = (is_clear & (own < _MARGIN)).any(axis=2)
    return np.asarray(np.any(loses_nothing & sees_further, axis=1))


def _touching_pairs(
    boxes: NDArray[np.float64],
    class_ids: NDArray[np.intp],
    tile_ids: NDArray[np.intp],
    kept: NDArray[np.bool_],
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Pair each kept box with the later ones of its class, from other tiles, that it overlaps."""
    x0, y0, x1, y1 = boxes.T
    starts_before_end = (x0[:, None] < x1) & (y0[:, None] < y1) & kept
    first, second = np.nonzero(starts_before_end & starts_before_end.T)
    wanted = (first < second) & (class_ids[first] == class_ids[second])
    wanted &= tile_ids[first] != tile_ids[second]
    return first[wanted], second[wanted]


def _intersection(a: NDArray[np.float64], b: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.hstack([np.maximum(a[:, :2], b[:, :2]), np.minimum(a[:, 2:], b[:, 2:])])


def _iou_within(
    a: NDArray[np.float64], b: NDArray[np.float64], regions: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Compute the IoU of each pair of overlapping boxes, counting only what lies in its region."""

    def area_within(boxes: NDArray[np.float64]) -> NDArray[np.float64]:
        x0, y0, x1, y1 = _intersection(boxes, regions).T
        return (x1 - x0) * (y1 - y0)

    overlap = area_within(_intersection(a, b))
    return overlap / (area_within(a) + area_within(b) - overlap)


def _groups(boxes: list[int], pairs: list[list[int]], tile_ids: list[int]) -> list[list[int]]:
    """Join the pairs in their order, but never two boxes of one tile, which NMS has told apart."""
    group_of = {box: [box] for box in boxes}
    for first, second in pairs:
        joined = sorted(group_of[first] + group_of[second])
        if len({tile_ids[box] for box in joined}) == len(joined):
            group_of.update(dict.fromkeys(joined, joined))
    return [group for box, group in group_of.items() if box == group[0]]
