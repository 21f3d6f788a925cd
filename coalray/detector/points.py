"""The anchor-free counterpart of `anchors.py`: boxes as distances from points on a grid.

As in Generalized Focal Loss (GFL; Li et al., 2020), the distance from a point to each side of its
box is a distribution over whole numbers of strides. Coordinates are in pixels.
"""

import math

import torch
from torch import Tensor

STRIDES = (8, 16, 32)
BINS = 16
"""A side lies between 0 and 15 strides from its point."""


def grid_points(width: int, height: int) -> Tensor:
    """List every cell's centre as x, y and stride, (N, 3), in the order of the heads' outputs."""
    points = [
        ((column + 0.5) * stride, (row + 0.5) * stride, stride)
        for stride in STRIDES
        for row in range(math.ceil(height / stride))
        for column in range(math.ceil(width / stride))
    ]
    return torch.tensor(points)


def decode_sides(side_logits: Tensor, points: Tensor) -> Tensor:
    """Turn logits (..., 4, BINS) for the left, top, right and bottom sides into boxes."""
    bins = torch.arange(BINS, dtype=side_logits.dtype, device=side_logits.device)
    distances = (side_logits.softmax(dim=-1) * bins).sum(dim=-1) * points[..., 2:]
    top_left = points[..., :2] - distances[..., :2]
    bottom_right = points[..., :2] + distances[..., 2:]
    return torch.cat([top_left, bottom_right], dim=-1)


def encode_sides(boxes: Tensor, points: Tensor) -> Tensor:
    """Measure the distances (..., 4) from each point to its box's sides, in strides."""
    centres, strides = points[..., :2], points[..., 2:]
    return torch.cat([centres - boxes[..., :2], boxes[..., 2:] - centres], dim=-1) / strides
