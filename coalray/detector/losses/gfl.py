"""The losses of the anchor-free head, after Generalized Focal Loss (GFL; Li et al., 2020).

Points are matched to boxes by task-aligned assignment, whose module explains the shapes.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from coalray.detector.boxes import generalized_iou
from coalray.detector.losses.task_aligned import Assignment, task_aligned_assignment
from coalray.detector.outputs import Losses, RawOutputs
from coalray.detector.points import BINS, decode_sides, encode_sides
from coalray.detector.targets import Targets

_GIOU_WEIGHT = 5.0


@torch.no_grad()
def assign(outputs: RawOutputs, points: Tensor, targets: Targets, size: Tensor) -> Assignment:
    """Match the points to the boxes of an input whose width and height are `size`."""
    predicted_boxes = decode_sides(outputs.box_logits.unflatten(-1, (4, BINS)), points)
    scores = outputs.class_logits.sigmoid()
    boxes = targets.boxes * size.tile(2)
    return task_aligned_assignment(points, predicted_boxes, scores, boxes, targets.labels)


def gfl_loss(
    outputs: RawOutputs,
    points: Tensor,
    targets: Targets,
    size: Tensor,
    assignment: Assignment | None = None,
) -> Losses:
    """Compute both losses. A caller that needs the assignment too makes it with `assign`."""
    if assignment is None:
        assignment = assign(outputs, points, targets, size)
    side_logits = outputs.box_logits.unflatten(-1, (4, BINS))
    scores = outputs.class_logits.sigmoid()
    boxes = targets.boxes * size.tile(2)

    confidence = _class_loss(outputs.class_logits, scores, assignment, targets.labels)
    localisation = _box_loss(side_logits, points, assignment, boxes)
    total_quality = assignment.quality.sum().clamp(min=1)
    return Losses(confidence / total_quality, localisation / total_quality)


def _class_loss(logits: Tensor, scores: Tensor, assignment: Assignment, labels: Tensor) -> Tensor:
    """Add the quality focal loss and a cross-entropy that makes the classes compete."""
    # These index an image's scores, flattened from (N, classes), at each tried point's true class.
    class_indices = (labels - 1).clamp(min=0)[..., None]
    flat_indices = (assignment.point_indices * logits.shape[2] + class_indices).flatten(1)
    quality = assignment.quality.flatten(1)
    target_scores = torch.zeros_like(scores).flatten(1).scatter_add(1, flat_indices, quality)
    target_scores = target_scores.view_as(scores)

    is_assigned = target_scores.sum(dim=2) > 0
    counted = is_assigned | ~assignment.ignore_mask
    focal_loss = (_quality_focal_loss(logits, scores, target_scores) * counted[..., None]).sum()

    log_probabilities = logits.log_softmax(dim=2).flatten(1).gather(1, flat_indices)
    cross_entropy = -(log_probabilities * quality).sum()
    return focal_loss + cross_entropy


def _quality_focal_loss(logits: Tensor, scores: Tensor, target_scores: Tensor) -> Tensor:
    """Weigh each score's binary cross-entropy by its squared distance from the target."""
    errors = F.binary_cross_entropy_with_logits(logits, target_scores, reduction="none")
    return errors * (target_scores - scores).square()


def _box_loss(side_logits: Tensor, points: Tensor, assignment: Assignment, boxes: Tensor) -> Tensor:
    """Add the GIoU loss and the distribution focal loss of the points, weighed by their quality."""
    indices = assignment.point_indices
    expanded_indices = indices.flatten(1)[..., None, None].expand(-1, -1, 4, BINS)
    side_logits = side_logits.gather(1, expanded_indices).unflatten(1, indices.shape[1:])
    points = points[indices]  # (B, M, K, 3)
    boxes = boxes[:, :, None]

    giou_loss = 1 - generalized_iou(decode_sides(side_logits, points), boxes)
    distribution_loss = _distribution_focal_loss(side_logits, encode_sides(boxes, points))
    return ((_GIOU_WEIGHT * giou_loss + distribution_loss) * assignment.quality).sum()


def _distribution_focal_loss(side_logits: Tensor, distances: Tensor) -> Tensor:
    """Take the cross-entropy against the two bins around each distance, weighed by nearness."""
    bins = torch.arange(BINS, device=side_logits.device)
    gaps = (distances.clamp(0, BINS - 1)[..., None] - bins).abs()
    target_probabilities = (1 - gaps).clamp(min=0)
    return -(target_probabilities * side_logits.log_softmax(dim=-1)).sum(dim=-1).mean(dim=-1)
