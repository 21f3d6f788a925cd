"""SSD's anchors (Liu et al., 2016), and boxes as offsets from them (TMRC-SSD's Eqs. 6 and 7).

Coordinates are fractions of the image. Anchors are (cx, cy, w, h), and boxes are (x0, y0, x1, y1).
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torchvision.ops import box_convert

ANCHORS_PER_CELL = (4, 6, 6, 6, 4, 4)
"""For each of the six feature maps, finest first."""
_STRIDES = (8, 16, 32, 64, 128)
"""The strides of the first five maps. The sixth is a single cell."""
_ASPECT_RATIOS = (1, 2, 1 / 2, 3, 1 / 3)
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
        shapes = _anchor_shapes(scales[level], scales[level + 1])
        sizes = torch.tensor(shapes[: ANCHORS_PER_CELL[level]]) * unit
        y, x = torch.meshgrid(
            (torch.arange(rows) + 0.5) / rows,
            (torch.arange(columns) + 0.5) / columns,
            indexing="ij",
        )
        centres = torch.stack([x, y], dim=-1).reshape(-1, 1, 2)
        anchors = torch.cat(torch.broadcast_tensors(centres, sizes), dim=-1)  # (cells, shapes, 4)
        levels.append(anchors.flatten(0, 1))
    return torch.cat(levels)


def _anchor_shapes(scale: float, next_scale: float) -> list[tuple[float, float]]:
    """List a square between this map's scale and the next, then a box of each aspect ratio."""
    between = math.sqrt(scale * next_scale)
    stretched = [(scale * ratio**0.5, scale / ratio**0.5) for ratio in _ASPECT_RATIOS]
    return [(between, between), *stretched]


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
