"""Task-aligned assignment, from TOOD (Feng et al., 2021): which points learn to find which box.

Shapes name B images, M rows of targets, N points, and the K points that are tried for each box.
No shape depends on a tensor's values, so the host never waits for the GPU.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torchvision.ops import box_convert

from coalray.detector.boxes import overlap
from coalray.detector.targets import BACKGROUND, IGNORED

_TOP_K = 20
# A point's alignment with a box is score ** alpha * IoU ** beta.
_ALPHA = 0.5
_BETA = 3
_MIN_HALF_SIDE = 4.0
"""This is half the finest stride, so that a box that is thinner than a cell still holds a point."""
_TINY = 1e-30


class Assignment(NamedTuple):
    point_indices: Tensor
    """(B, M, K): the points that are tried for each box."""
    quality: Tensor
    """(B, M, K): the score that each of them should give. It is 0 if the point is not assigned."""
    ignore_mask: Tensor
    """(B, N): whether a point lies in an ignored region."""


@torch.no_grad()
def task_aligned_assignment(
    points: Tensor, predicted_boxes: Tensor, scores: Tensor, boxes: Tensor, labels: Tensor
) -> Assignment:
    """Give each box the points inside it that already predict its class and its place best.

    The predictions are boxes (B, N, 4) and scores (B, N, classes). All boxes are in pixels.
    """
    inside = _points_inside(points, boxes)  # (B, M, N)
    iou = overlap(boxes[:, :, None], predicted_boxes[:, None]).iou
    class_indices = (labels - 1).clamp(min=0)
    class_scores = scores.mT.gather(1, class_indices[..., None].expand_as(iou))

    # The tiny term keeps an eligible point above zero even if its prediction misses the box.
    eligible = inside & (labels > BACKGROUND)[..., None]
    alignment = (class_scores**_ALPHA * iou**_BETA + _TINY) * eligible
    alignment, point_indices = alignment.topk(_TOP_K, dim=2)  # (B, M, K)
    iou = iou.gather(2, point_indices)

    assigned = _resolve_conflicts(point_indices, iou, alignment > 0, point_count=len(points))
    alignment = alignment * assigned
    iou = iou * assigned

    # Each box's alignments are scaled so that the best of them equals the box's best IoU.
    best_alignment = alignment.amax(dim=2, keepdim=True).clamp(min=_TINY)
    quality = alignment / best_alignment * iou.amax(dim=2, keepdim=True)
    ignore_mask = (inside & (labels == IGNORED)[..., None]).any(dim=1)
    return Assignment(point_indices, quality, ignore_mask)


def _points_inside(points: Tensor, boxes: Tensor) -> Tensor:
    x, y, width, height = box_convert(boxes, "xyxy", "cxcywh").split(1, dim=-1)
    within_x = (points[:, 0] - x).abs() <= (width / 2).clamp(min=_MIN_HALF_SIDE)
    within_y = (points[:, 1] - y).abs() <= (height / 2).clamp(min=_MIN_HALF_SIDE)
    inside: Tensor = within_x & within_y
    return inside


def _resolve_conflicts(
    point_indices: Tensor, iou: Tensor, claimed: Tensor, point_count: int
) -> Tensor:
    """Say which claims (B, M, K) hold. A point goes to the box that it predicts with most IoU."""
    images, rows, _ = point_indices.shape
    claims = iou.new_zeros(images, rows, point_count)
    claims.scatter_(2, point_indices, (1 + iou) * claimed)  # A claim at IoU 0 still beats none.
    owner_of_point = claims.max(dim=1).indices  # (B, N)
    owners = owner_of_point.gather(1, point_indices.flatten(1)).view_as(point_indices)
    claimants = torch.arange(rows, device=iou.device)[:, None]
    return claimed & (owners == claimants)
