"""Batches of what varies on a belt seen from above: how things lie, their size, place and light."""

from collections.abc import Callable, Sequence
from itertools import pairwise, product

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from coalray.detector.image_cache import OUTLINE_POINTS, Floats, Pick
from coalray.detector.targets import BACKGROUND, IGNORED, Targets

_ZOOM, _STRETCH, _SHIFT = 1.35, 1.1, 0.06
_LIGHT, _CONTRAST, _TINT = 1.35, 1.15, 1.05
_ROOM, _MOST_WINDOWS = 1.1, 3
_LEAST_FIT = 0.75
"""An object that is too large for its window is made smaller, by no more than this."""
_LEAST_VISIBLE = 0.35
_LEAST_SIDE = 2

Ints = NDArray[np.int64]


def mosaic_grid(size: tuple[int, int], object_size: Floats) -> tuple[int, int]:
    """The most columns and rows whose windows still hold an object whole."""
    columns, rows = (np.array(size) / (_ROOM * object_size)).clip(1, _MOST_WINDOWS).astype(int)
    return int(columns), int(rows)


def batch(
    draw: Callable[[int], list[Pick]],
    whole: int,
    mosaics: int,
    size: tuple[int, int],
    grid: tuple[int, int],
    turns: float,
    jitter: bool,
    random: Generator,
) -> tuple[Tensor, Targets]:
    """So many views of one photo, and so many mosaics of several.

    Most of a belt photo is belt. A mosaic's windows each hold an object, so a step sees more.
    """
    across, down = (_cuts(side, count, random) for side, count in zip(size, grid, strict=True))
    layout = [((0, 0, *size), range(whole))] + [
        ((x0, y0, x1, y1), range(whole, whole + mosaics))
        for (x0, x1), (y0, y1) in product(across, down)
    ]
    frames = np.array([frame for frame, numbers in layout for _ in numbers])
    owners = np.array([number for _, numbers in layout for number in numbers])
    picks, windows = draw(len(frames)), frames[:, 2:] - frames[:, :2]
    linear, centres = _poses(picks, windows, turns, jitter, random)

    device = picks[0].pixels.device
    images = torch.empty(whole + mosaics, size[1], size[0], 3, device=device).movedim(-1, 1)
    terms, (gain, lift) = _sampling(picks, linear, centres, size), _lighting(picks, jitter, random)
    end = 0
    for (left, top, right, bottom), numbers in (part for part in layout if part[1]):
        own = slice(end, end := end + len(numbers))
        seen = _warp(picks[own], terms[own], right - left, bottom - top)
        images[numbers.start : numbers.stop, :, top:bottom, left:right] = (
            seen * gain[own] + lift[own]
        )

    boxes, labels = follow(picks, linear, centres, windows)
    rows = np.dstack([(boxes + np.tile(frames[:, None, :2], 2)) / np.tile(size, 2), labels])
    kept = [rows[(owners == n)[:, None] & (labels != BACKGROUND)] for n in range(len(images))]
    table = _onto(device, _padded(kept, (5,)))
    return images.clamp_(0, 255), Targets(table[..., :4], table[..., 4].long())


def _cuts(side: int, count: int, random: Generator) -> list[tuple[int, int]]:
    inner = (round((n + random.uniform(-0.2, 0.2)) * side / count) for n in range(1, count))
    return list(pairwise([0, *inner, side]))


def _poses(
    picks: Sequence[Pick], windows: Ints, turns: float, jitter: bool, random: Generator
) -> tuple[Floats, Floats]:
    """A photo's point p will lie at linear @ (p - centre) from its window's middle."""
    count = len(picks)

    def spread(*shape: int) -> Floats:
        return random.uniform(-1, 1, (count, *shape))

    scale = (_ZOOM ** spread(1) * _STRETCH ** spread(2)) ** jitter * np.sign(spread(2))
    # A box says nothing of how its object lies, so it survives only quarter turns.
    outlined = [pick.labels.outlined for pick in picks]
    angle = np.where(outlined, np.pi * spread(), np.pi / 2 * (random.random(count) < 0.5))
    angle *= random.random(count) < turns
    cos, sin = np.cos(angle), np.sin(angle)
    linear = np.array([[cos, -sin], [sin, cos]]).transpose(2, 0, 1) * scale[:, None]

    near, far = np.array([pick.focus for pick in picks]).reshape(-1, 2, 2).swapaxes(0, 1)
    extent = _times(np.abs(linear), far - near)
    fit = (windows / (extent + 1)).min(axis=1, keepdims=True).clip(_LEAST_FIT, 1)
    linear, room = linear * fit[..., None], np.abs(windows - extent * fit) / 2
    inverse, filled = np.linalg.inv(linear), np.array([pick.labels.filled for pick in picks])
    margin = np.minimum(0.4 * _times(np.abs(inverse), windows), filled / 2)  # mostly in the photo
    centres = ((near + far) / 2 + _times(inverse, room * spread(2))).clip(margin, filled - margin)
    if not jitter:  # only a mosaic's windows still move to their objects
        return linear, np.where(windows >= filled - 1, filled / 2, centres)
    return linear, centres + _SHIFT * spread(2) * windows


def _sampling(
    picks: Sequence[Pick], linear: Floats, centres: Floats, size: tuple[int, int]
) -> Tensor:
    """(N, 2, 3): from a window's pixels, counted from its middle, to the stored photo's -1 to 1."""
    stored = np.array(picks[0].pixels.shape[1::-1])
    unit = 2 / np.array(size) * (stored - 2) / stored  # the rim is no part of the photo
    terms = np.dstack([np.linalg.inv(linear), centres - np.divide(size, 2)]) * unit[:, None]
    return _onto(picks[0].pixels.device, terms)


def _warp(picks: Sequence[Pick], terms: Tensor, width: int, height: int) -> Tensor:
    photos = torch.stack([pick.pixels for pick in picks]).float().movedim(-1, 1)
    x, y = (torch.arange(side, device=photos.device) + (1 - side) / 2 for side in (width, height))
    across, down, middle = terms[..., None, None].unbind(2)
    grid = (across * x + middle) + down * y[:, None]
    return F.grid_sample(photos, grid.movedim(1, -1), padding_mode="border", align_corners=False)


def follow(
    picks: Sequence[Pick], linear: Floats, centres: Floats, windows: Ints
) -> tuple[Floats, Ints]:
    """What its window shows of each photo's objects: boxes (N, M, 4) in it, and labels (N, M)."""
    outlines = _padded([pick.labels.outlines for pick in picks], (OUTLINE_POINTS, 2))
    labels = _padded([pick.labels.classes for pick in picks], ()).astype(np.int64)
    limits = windows[:, None, :, None]
    points = (
        linear[:, None] @ (outlines.mT - centres[:, None, :, None]) + limits / 2
    )  # (N, M, 2, K)
    least, most = points.min(axis=3, keepdims=True), points.max(axis=3, keepdims=True)
    # A point counts towards the box's width if it is at a height that the window shows.
    shown = (points >= 0) & (points <= limits)
    shown |= (least < 0) & (most > limits) & ~shown.any(axis=3, keepdims=True)
    low = np.where(shown[:, :, ::-1], points, np.inf).min(axis=3).clip(0, windows[:, None])
    high = np.where(shown[:, :, ::-1], points, -np.inf).max(axis=3).clip(0, windows[:, None])
    sides, whole = (high - low).clip(min=0), (most - least)[..., 0]
    cut_short = sides.prod(axis=2) < _LEAST_VISIBLE * whole.prod(axis=2)
    gone = (labels == BACKGROUND) | (sides < np.minimum(_LEAST_SIDE, whole / 2)).any(axis=2)
    return np.dstack([low, high]), np.select([gone, cut_short], [BACKGROUND, IGNORED], labels)


def _lighting(picks: Sequence[Pick], jitter: bool, random: Generator) -> tuple[Tensor, Tensor]:
    """What each photo is multiplied by, and what is then added."""
    spread = random.uniform(-1, 1, (len(picks), 5, 1, 1)) * jitter
    light = _LIGHT ** spread[:, :1] * _TINT ** spread[:, 2:]
    contrast = _CONTRAST ** spread[:, 1:2]
    gain, rest = _onto(picks[0].pixels.device, light * np.stack([contrast, 1 - contrast]))
    return gain, rest * torch.stack([pick.pixels[0, 0] for pick in picks])[..., None, None]


def _times(matrices: Floats, vectors: Floats | Ints) -> Floats:
    return (matrices @ vectors[..., None])[..., 0]


def _onto(device: torch.device, values: Floats) -> Tensor:
    return torch.from_numpy(values).float().to(device, non_blocking=True)


def _padded(arrays: Sequence[NDArray[np.number]], shape: tuple[int, ...]) -> Floats:
    """Stacked, with rows of zeros, and never with no row."""
    table = np.zeros((len(arrays), max(1, *map(len, arrays)), *shape))
    for row, array in zip(table, arrays, strict=True):
        row[: len(array)] = array
    return table
