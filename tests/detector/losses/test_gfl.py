"""The batched assignment and losses, against the same written out box by box."""

import math

import pytest
import torch
from torchvision.ops import box_iou, generalized_box_iou

from coalray.detector.losses.gfl import gfl_loss
from coalray.detector.losses.task_aligned import task_aligned_assignment
from coalray.detector.outputs import RawOutputs
from coalray.detector.points import BINS, decode_sides, grid_points
from coalray.detector.targets import BACKGROUND, IGNORED, Targets

SIZE = torch.tensor([96.0, 64])
POINTS = grid_points(96, 64)


def random_outputs(seed, images=1):
    torch.manual_seed(seed)
    sides = torch.randn(images, len(POINTS), 4, BINS) - 0.5 * torch.arange(BINS)
    return sides.flatten(2), torch.randn(images, len(POINTS), 2)


def plain_assignment(predicted, scores, boxes, labels):
    """Return the box and the quality of each assigned point."""
    iou, wants = box_iou(boxes, predicted), {}
    aligned = scores[:, labels - 1].T ** 0.5 * iou**3
    for j, (x0, y0, x1, y1) in enumerate(boxes):
        inside = [i for i, (x, y, _) in enumerate(POINTS) if x0 <= x <= x1 and y0 <= y <= y1]
        for i in sorted(inside, key=lambda i, j=j: -aligned[j, i])[:20]:
            wants.setdefault(i, []).append(j)
    owner = {i: max(rivals, key=lambda j, i=i: iou[j, i]) for i, rivals in wants.items()}
    own = {j: [i for i in owner if owner[i] == j] for j in range(len(boxes))}
    return {
        i: (j, float(aligned[j, i] / aligned[j, own[j]].max() * iou[j, own[j]].max()))
        for i, j in owner.items()
    }


def plain_loss(sides, logits, boxes, labels):
    """Return one image's two losses, and the quality that both are divided by."""
    sides, scores = sides.view(-1, 4, BINS), logits.sigmoid()
    predicted, targets = decode_sides(sides, POINTS), torch.zeros_like(scores)
    confidence = localisation = 0
    for i, (j, quality) in plain_assignment(predicted, scores, boxes, labels).items():
        targets[i, labels[j] - 1] = quality
        confidence -= quality * logits[i].softmax(0)[labels[j] - 1].log()
        localisation += quality * 5 * (1 - generalized_box_iou(boxes[j, None], predicted[i, None]))
        (x, y, stride), (x0, y0, x1, y1) = POINTS[i], boxes[j]
        for p, reach in zip(sides[i].softmax(1), (x - x0, y - y0, x1 - x, y1 - y), strict=True):
            fraction, below = math.modf(reach / stride)
            entropy = -(1 - fraction) * p[int(below)].log() - fraction * p[int(below) + 1].log()
            localisation += quality * entropy / 4
    entropy = -targets * scores.log() - (1 - targets) * (1 - scores).log()
    confidence += ((targets - scores) ** 2 * entropy).sum()
    return float(confidence), float(localisation), float(targets.sum())


@pytest.mark.parametrize("seed", range(3))
def test_the_loss_is_the_one_written_out(seed):
    sides, logits = random_outputs(seed, images=2)
    corners = 0.3 * torch.rand(2, 3, 2)
    boxes = torch.cat([corners, corners + 0.2 + 0.4 * torch.rand(2, 3, 2)], dim=2)
    labels = torch.tensor([[1, 2, 1], [2, BACKGROUND, BACKGROUND]])
    images = [
        plain_loss(sides[n], logits[n], boxes[n, :count] * SIZE.tile(2), labels[n, :count])
        for n, count in enumerate((3, 1))
    ]
    confidence, localisation, total = map(sum, zip(*images, strict=True))
    result = gfl_loss(RawOutputs(sides, logits), POINTS, Targets(boxes, labels), SIZE)
    assert result == pytest.approx((confidence / total, localisation / total), rel=1e-3)


def test_a_box_that_lies_between_the_points_still_gets_one():
    sides, logits = random_outputs(0)
    predicted = decode_sides(sides.view(1, -1, 4, BINS), POINTS)
    thin, labels = torch.tensor([[[29.0, 5, 31, 60]]]), torch.tensor([[1]])
    assignment = task_aligned_assignment(POINTS, predicted, logits.sigmoid(), thin, labels)
    assert assignment.quality.sum() > 0


@pytest.mark.parametrize("label", [BACKGROUND, IGNORED])
def test_a_clear_belt_teaches_the_background_and_an_ignored_region_nothing(label):
    sides, logits = (x.requires_grad_() for x in random_outputs(0))
    left_half = Targets(torch.tensor([[[0.0, 0, 0.49, 1]]]), torch.tensor([[label]]))
    sum(gfl_loss(RawOutputs(sides, logits), POINTS, left_half, SIZE)).backward()
    assert not sides.grad.any()
    taught = (logits.grad[0] > 0).all(dim=1)
    assert torch.equal(taught, (POINTS[:, 0] > 47) | (label == BACKGROUND))
