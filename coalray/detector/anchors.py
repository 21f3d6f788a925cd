"""Anchors, as in SSD (Liu et al., 2016), and boxes as offsets from them (TMRC-SSD's Eqs. 6 and 7).

Coordinates are fractions of the image. Anchors are (cx, cy, w, h), and boxes are (x0, y0, x1, y1).
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torchvision.ops import box_convert

Shape = tuple[float, float]
"""A width and a height."""

ANCHORS_PER_CELL = (4, 6, 6, 6, 4, 4)
"""There is one entry for each of the six feature maps, finest first."""
_STRIDES = (8, 16, 32, 64, 128)
"""The strides of the first five maps. The sixth is a single cell."""
_ASPECT_RATIOS = (1, 2, 1 / 2, 3, 1 / 3, 1.6, 1 / 1.6)
"""A map takes as many as it has anchors for. Only DSSD's reach the last two."""
# SSD's "variances" bring the offsets to about unit size.
_CENTRE_VARIANCE = 0.1
_SIZE_VARIANCE = 0.2


def default_boxes(width: int, height: int, scales: Sequence[float]) -> Tensor:
    """List the anchors (N, 4) in the order of the heads' outputs. At 300x300 there are 8,732."""
    grids = [(math.ceil(height / stride), math.ceil(width / stride)) for stride in _STRIDES]
    grids.append((1, 1))
    # This factor keeps a square anchor square in pixels, whatever the input's shape.
    unit = math.sqrt(width * height) / torch.tensor([width, height])
    levels = []
    for level, (rows, columns) in enumerate(grids):
        shapes = ssd_shapes(scales[level], scales[level + 1], ANCHORS_PER_CELL[level])
        x, y = (torch.arange(columns) + 0.5) / columns, (torch.arange(rows) + 0.5) / rows
        levels.append(_at_each_cell(x, y, torch.tensor(shapes) * unit))
    return torch.cat(levels)


def tile_anchors(
    size: tuple[int, int], stride: int, shapes: Sequence[Shape], first_centre: float | None = None
) -> Tensor:
    """List one map's anchors (N, 4), from their widths and heights in pixels.

    Unlike `default_boxes`, they keep their pixels on an input of any size. They lie in the middles
    of the cells, unless the first cell's centre is given.
    """
    first = stride / 2 if first_centre is None else first_centre
    x, y = (first + stride * torch.arange(math.ceil(side / stride)) for side in size)
    return _at_each_cell(x, y, torch.tensor(shapes)) / torch.tensor(size).tile(2)


def _at_each_cell(x: Tensor, y: Tensor, sizes: Tensor) -> Tensor:
    """Put each of the sizes (shapes, 2) at each centre, ordered by row, column and shape."""
    centres = torch.stack(torch.meshgrid(x, y, indexing="xy"), dim=-1).reshape(-1, 1, 2)
    return torch.cat(torch.broadcast_tensors(centres, sizes), dim=-1).flatten(0, 1)


def ssd_shapes(scale: float, next_scale: float, count: int) -> list[Shape]:
    """List a square between this map's scale and the next, then a box of each aspect ratio."""
    between = math.sqrt(scale * next_scale)
    return [(between, between), *stretched_shapes(scale, _ASPECT_RATIOS[: count - 1])]


def stretched_shapes(side: float, aspect_ratios: Sequence[float]) -> list[Shape]:
    """List a box of each aspect ratio that has the area of a square with this side."""
    return [(side * ratio**0.5, side / ratio**0.5) for ratio in aspect_ratios]


def encode(boxes: Tensor, anchors: Tensor) -> Tensor:
    """Express each box as offsets from its anchor."""
    centre, size = box_convert(boxes, "xyxy", "cxcywh").split(2, dim=-1)
    shift = (centre - anchors[..., :2]) / anchors[..., 2:] / _CENTRE_VARIANCE
    growth = (size / anchors[..., 2:]).log() / _SIZE_VARIANCE
    return torch.cat([shift, growth], dim=-1)


def decode(offsets: Tensor, anchors: Tensor) -> Tensor:
    """Turn offsets from the anchors back into boxes."""
    centre = anchors[..., :2] + offsets[..., :2] * _CENTRE_VARIANCE * anchors[..., 2:]
    size = anchors[..., 2:] * (offsets[..., 2:] * _SIZE_VARIANCE).exp()
    return torch.cat([centre - size / 2, centre + size / 2], dim=-1)
