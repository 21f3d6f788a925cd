"""The batched assignment and losses, against the same written out box by box."""

import math

import pytest
import torch
from torchvision.ops import box_iou, generalized_box_iou

from coalray.detector.losses.task_aligned import BINS, aligned_loss, assign, boxes_at
from coalray.detector.models.heads import PointHeads
from coalray.detector.targets import BACKGROUND, IGNORED, Targets

SIZE = torch.tensor([96.0, 64])
POINTS = PointHeads([8] * 3, 2, (96, 64)).points


def guesses(seed, images=1):
    torch.manual_seed(seed)
    sides = torch.randn(images, len(POINTS), 4, BINS) - 0.5 * torch.arange(BINS)
    return sides.flatten(2), torch.randn(images, len(POINTS), 2)


def plain_assignment(guessed, scores, boxes, labels):
    """By point, its box and quality."""
    iou, wants = box_iou(boxes, guessed), {}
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
    """For one image: confidence, localisation, and the quality that both are divided by."""
    sides, scores = sides.view(-1, 4, BINS), logits.sigmoid()
    guessed, wanted = boxes_at(POINTS, sides), torch.zeros_like(scores)
    confidence = localisation = 0
    for i, (j, quality) in plain_assignment(guessed, scores, boxes, labels).items():
        wanted[i, labels[j] - 1] = quality
        confidence -= quality * logits[i].softmax(0)[labels[j] - 1].log()
        localisation += quality * 5 * (1 - generalized_box_iou(boxes[j, None], guessed[i, None]))
        (x, y, stride), (x0, y0, x1, y1) = POINTS[i], boxes[j]
        for p, reach in zip(sides[i].softmax(1), (x - x0, y - y0, x1 - x, y1 - y), strict=True):
            share, below = math.modf(reach / stride)
            entropy = -(1 - share) * p[int(below)].log() - share * p[int(below) + 1].log()
            localisation += quality * entropy / 4
    entropy = -wanted * scores.log() - (1 - wanted) * (1 - scores).log()
    confidence += ((wanted - scores) ** 2 * entropy).sum()
    return float(confidence), float(localisation), float(wanted.sum())


@pytest.mark.parametrize("seed", range(3))
def test_the_loss_is_the_one_written_out(seed):
    sides, logits = guesses(seed, images=2)
    corners = 0.3 * torch.rand(2, 3, 2)
    boxes = torch.cat([corners, corners + 0.2 + 0.4 * torch.rand(2, 3, 2)], dim=2)
    labels = torch.tensor([[1, 2, 1], [2, BACKGROUND, BACKGROUND]])
    images = [
        plain_loss(sides[n], logits[n], boxes[n, :count] * SIZE.tile(2), labels[n, :count])
        for n, count in enumerate((3, 1))
    ]
    confidence, localisation, total = map(sum, zip(*images, strict=True))
    result = aligned_loss(sides, logits, POINTS, Targets(boxes, labels), SIZE)
    assert result == pytest.approx((confidence / total, localisation / total), rel=1e-3)


def test_a_box_that_lies_between_the_points_still_gets_one():
    sides, logits = guesses(0)
    guessed, thin = (
        boxes_at(POINTS, sides.view(1, -1, 4, BINS)),
        torch.tensor([[[29.0, 5, 31, 60]]]),
    )
    assert assign(POINTS, guessed, logits.sigmoid(), thin, torch.tensor([[1]])).quality.sum() > 0


@pytest.mark.parametrize("label", [BACKGROUND, IGNORED])
def test_a_clear_belt_teaches_the_background_and_an_ignored_region_nothing(label):
    sides, logits = (x.requires_grad_() for x in guesses(0))
    left_half = Targets(torch.tensor([[[0.0, 0, 0.49, 1]]]), torch.tensor([[label]]))
    sum(aligned_loss(sides, logits, POINTS, left_half, SIZE)).backward()
    assert not sides.grad.any()
    taught = (logits.grad[0] > 0).all(dim=1)
    assert torch.equal(taught, (POINTS[:, 0] > 47) | (label == BACKGROUND))
