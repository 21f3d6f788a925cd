"""SSD's default boxes, and a box as offsets from one (Eqs. 6 and 7).

Coordinates are shares of the image. Anchors are (cx, cy, w, h); boxes are (x0, y0, x1, y1).
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

PER_CELL = (4, 6, 6, 6, 4, 4)
_ASPECTS = (1, 2, 1 / 2, 3, 1 / 3)
# SSD's "variances", which bring the offsets to about unit size.
_CENTRE_UNIT, _SIZE_UNIT = 0.1, 0.2


def default_boxes(width: int, height: int, scales: Sequence[float]) -> Tensor:
    """(anchors, 4), in the order of the heads' outputs. At 300x300 there are 8,732."""
    grids = [(math.ceil(height / s), math.ceil(width / s)) for s in (8, 16, 32, 64, 128)]
    unit = math.sqrt(width * height) / torch.tensor([width, height])
    levels = []
    for level, (rows, columns) in enumerate([*grids, (1, 1)]):
        scale, between = scales[level], math.sqrt(scales[level] * scales[level + 1])
        shapes = [(between, between)] + [(scale * a**0.5, scale / a**0.5) for a in _ASPECTS]
        sizes = torch.tensor(shapes[: PER_CELL[level]]) * unit
        y, x = torch.meshgrid(
            (torch.arange(rows) + 0.5) / rows,
            (torch.arange(columns) + 0.5) / columns,
            indexing="ij",
        )
        centres = torch.stack([x, y], dim=-1).reshape(-1, 1, 2)
        levels.append(torch.cat(torch.broadcast_tensors(centres, sizes), dim=-1).flatten(0, 1))
    return torch.cat(levels)


def encode(boxes: Tensor, anchors: Tensor) -> Tensor:
    centre, size = (boxes[..., :2] + boxes[..., 2:]) / 2, boxes[..., 2:] - boxes[..., :2]
    shift = (centre - anchors[..., :2]) / anchors[..., 2:] / _CENTRE_UNIT
    return torch.cat([shift, (size / anchors[..., 2:]).log() / _SIZE_UNIT], dim=-1)


def decode(offsets: Tensor, anchors: Tensor) -> Tensor:
    centre = anchors[..., :2] + offsets[..., :2] * _CENTRE_UNIT * anchors[..., 2:]
    size = anchors[..., 2:] * (offsets[..., 2:] * _SIZE_UNIT).exp()
    return torch.cat([centre - size / 2, centre + size / 2], dim=-1)
