"""The box overlap that the losses need and `torchvision.ops` does not offer.

Prefer torchvision's operations everywhere else. Its `box_iou` and `generalized_box_iou` do not
return the intersection, and they have no epsilon: they give NaN for two empty boxes, such as a
padding row and a prediction that has shrunk to a line. Its `generalized_box_iou_loss` has one, but
makes the host wait for the GPU.

Boxes are (..., 4) as x0, y0, x1, y1. The two arguments are broadcast against each other.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torchvision.ops import box_area

_EPSILON = 1e-6


class Overlap(NamedTuple):
    intersection: Tensor
    union: Tensor
    """Never zero, so that it is safe to divide by."""

    @property
    def iou(self) -> Tensor:
        return self.intersection / self.union


def overlap(a: Tensor, b: Tensor) -> Overlap:
    """Measure the areas of the boxes' intersection and union."""
    ax0, ay0, ax1, ay1 = a.unbind(-1)
    bx0, by0, bx1, by1 = b.unbind(-1)
    width = (torch.minimum(ax1, bx1) - torch.maximum(ax0, bx0)).clamp(min=0)
    height = (torch.minimum(ay1, by1) - torch.maximum(ay0, by0)).clamp(min=0)
    intersection = width * height
    return Overlap(intersection, union=box_area(a) + box_area(b) - intersection + _EPSILON)


def generalized_iou(a: Tensor, b: Tensor) -> Tensor:
    """Compute GIoU (Rezatofighi et al., 2019), which has a gradient even for disjoint boxes."""
    areas = overlap(a, b)
    hull_sides = torch.maximum(a[..., 2:], b[..., 2:]) - torch.minimum(a[..., :2], b[..., :2])
    hull = hull_sides[..., 0] * hull_sides[..., 1] + _EPSILON
    return areas.iou - (hull - areas.union) / hull
