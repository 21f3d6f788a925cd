"""Task-aligned assignment and its losses, for the head with no anchors.

The assignment is TOOD's (Feng et al., 2021). The quality and distribution losses are those of
Generalized Focal Loss (Li et al., 2020). All is batched, with shapes that the host knows.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from coalray.detector.targets import BACKGROUND, IGNORED, Targets

BINS = 16
"""A box's side lies 0 to 15 strides from its point, and is given as a distribution over these."""
_CANDIDATES = 20
_SCORE_POWER, _IOU_POWER = 0.5, 3
_CLASS_WEIGHT, _BOX_WEIGHT, _SIDES_WEIGHT = 1.0, 5.0, 1.0
_LEAST_REACH = 4.0
"""Half the finest stride, so that a box thinner than a cell still holds a point."""


class Assignment(NamedTuple):
    points: Tensor
    """(B, M, K): the points that are tried for each box."""
    quality: Tensor
    """(B, M, K): the confidence that each should have. 0 where it is not the box's after all."""
    excused: Tensor
    """(B, points): those in an ignored region."""


def boxes_at(points: Tensor, sides: Tensor) -> Tensor:
    """Points (..., 3) as x, y, stride, and their logits (..., 4, BINS), to boxes in pixels."""
    bins = torch.arange(BINS, dtype=sides.dtype, device=sides.device)
    reach = (sides.softmax(dim=-1) * bins).sum(dim=-1) * points[..., 2:]
    return torch.cat([points[..., :2] - reach[..., :2], points[..., :2] + reach[..., 2:]], dim=-1)


def overlap(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """The area that boxes share, and that of their union. They broadcast."""
    (ax0, ay0, ax1, ay1), (bx0, by0, bx1, by1) = a.unbind(-1), b.unbind(-1)
    across = (torch.minimum(ax1, bx1) - torch.maximum(ax0, bx0)).clamp(min=0)
    shared = across * (torch.minimum(ay1, by1) - torch.maximum(ay0, by0)).clamp(min=0)
    return shared, (ax1 - ax0) * (ay1 - ay0) + (bx1 - bx0) * (by1 - by0) - shared + 1e-6


@torch.no_grad()
def assign(
    points: Tensor, guesses: Tensor, scores: Tensor, boxes: Tensor, labels: Tensor
) -> Assignment:
    """A box takes the points inside it that already have the best class score and overlap."""
    centre, half = (boxes[..., :2] + boxes[..., 2:]) / 2, (boxes[..., 2:] - boxes[..., :2]) / 2
    half = half.clamp(min=_LEAST_REACH)
    inside = ((points[:, 0] - centre[..., :1]).abs() <= half[..., :1]) & (
        (points[:, 1] - centre[..., 1:]).abs() <= half[..., 1:]
    )  # (B, M, points)
    eligible = inside & (labels > BACKGROUND)[..., None]
    iou = torch.div(*overlap(boxes[:, :, None], guesses[:, None]))
    own = scores.mT.gather(1, (labels - 1).clamp(min=0)[..., None].expand_as(iou))
    aligned = (own**_SCORE_POWER * iou**_IOU_POWER + 1e-30) * eligible
    aligned, chosen = aligned.topk(_CANDIDATES, dim=2)
    iou = iou.gather(2, chosen)

    # A point that two boxes want goes to the one that its guess overlaps more.
    claims = torch.zeros_like(own).scatter_(2, chosen, (1 + iou) * (aligned > 0))
    winner = claims.max(dim=1).indices.gather(1, chosen.flatten(1)).view_as(chosen)
    kept = (winner == torch.arange(boxes.shape[1], device=boxes.device)[:, None]) & (aligned > 0)
    aligned, iou = aligned * kept, iou * kept
    quality = aligned / aligned.amax(2, keepdim=True).clamp(min=1e-30) * iou.amax(2, keepdim=True)
    return Assignment(chosen, quality, (inside & (labels == IGNORED)[..., None]).any(dim=1))


def aligned_loss(
    sides: Tensor, logits: Tensor, points: Tensor, targets: Targets, size: Tensor
) -> tuple[Tensor, Tensor]:
    """Confidence and localisation. sides: (B, points, 4 * BINS). size: width and height."""
    sides, boxes, scores = (
        sides.unflatten(-1, (4, BINS)),
        targets.boxes * size.tile(2),
        logits.sigmoid(),
    )
    guesses = boxes_at(points, sides.detach())
    chosen, quality, excused = assign(points, guesses, scores, boxes, targets.labels)
    total = quality.sum().clamp(min=1)

    cells = chosen * logits.shape[2] + (targets.labels - 1).clamp(min=0)[..., None]
    wanted = (
        torch.zeros_like(scores).flatten(1).scatter_add(1, cells.flatten(1), quality.flatten(1))
    )
    wanted = wanted.view_as(scores)
    errors = F.binary_cross_entropy_with_logits(logits, wanted, reduction="none")
    counted = ~excused | (wanted.sum(dim=2) > 0)
    confidence = (errors * (wanted - scores).square() * counted[..., None]).sum()

    rivals = logits.log_softmax(dim=2).flatten(1).gather(1, cells.flatten(1))
    confidence = confidence - _CLASS_WEIGHT * (rivals * quality.flatten(1)).sum()

    index = chosen.flatten(1)[..., None, None].expand(-1, -1, 4, BINS)
    sides, at = sides.gather(1, index).unflatten(1, chosen.shape[1:]), points[chosen]
    boxes = boxes[:, :, None]
    misfit = _BOX_WEIGHT * (1 - _generalised_iou(boxes_at(at, sides), boxes))
    reach = torch.cat([at[..., :2] - boxes[..., :2], boxes[..., 2:] - at[..., :2]], dim=-1)
    misfit = misfit + _SIDES_WEIGHT * _distribution_loss(sides, reach / at[..., 2:])
    return confidence / total, (misfit * quality).sum() / total


def _generalised_iou(a: Tensor, b: Tensor) -> Tensor:
    shared, union = overlap(a, b)
    sides = torch.maximum(a[..., 2:], b[..., 2:]) - torch.minimum(a[..., :2], b[..., :2])
    hull = sides[..., 0] * sides[..., 1] + 1e-6
    return shared / union - (hull - union) / hull


def _distribution_loss(sides: Tensor, reach: Tensor) -> Tensor:
    """Cross-entropy against the two bins around each true distance, shared by nearness."""
    bins = torch.arange(BINS, device=sides.device)
    wanted = (1 - (reach.clamp(0, BINS - 1)[..., None] - bins).abs()).clamp(min=0)
    return -(wanted * sides.log_softmax(dim=-1)).sum(dim=-1).mean(dim=-1)
