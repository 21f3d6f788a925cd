"""BlendMask's blender and its loss (Chen et al., 2020).

Shapes name B images, the P candidates of each that learn a mask, K bases, attention maps of M x M
and masks of R x R. No shape depends on a tensor's values, so the host never waits for the GPU.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from coalray.detector.losses.task_aligned import Assignment
from coalray.inference.outlines import BASES_STRIDE

_POINTS_PER_OBJECT = 3
_MASKS_PER_IMAGE = 32
"""This bounds a step's cost. In a crowd each object gets one point, and the last ones get none."""
_MASK_LOSS_WEIGHT = 3.0


class MaskSamples(NamedTuple):
    """The candidates that learn a mask. Every image has P, and the unused ones are padding."""

    candidates: Tensor
    """(B, P): each one's index among the image's candidates."""
    boxes: Tensor
    """(B, P, 4): its object's true box, in pixels."""
    masks: Tensor
    """(B, P, R, R): its object's true mask."""
    is_used: Tensor
    """(B, P): false for padding."""


@torch.no_grad()
def sample_masks(assignment: Assignment, boxes: Tensor, masks: Tensor) -> MaskSamples:
    """Take the best assigned point of each object that has a mask, then the second best, and so on.

    `boxes` and `masks` have a row for each target, and the boxes are in pixels.
    """
    images, rows = boxes.shape[:2]
    quality, best = assignment.quality.topk(_POINTS_PER_OBJECT, dim=2)
    has_mask = masks.flatten(2).amax(dim=2) > 0
    is_usable = ((quality > 0) & has_mask[..., None]).mT.flatten(1)
    points = assignment.point_indices.gather(2, best).mT.flatten(1)

    chosen = is_usable.byte().argsort(dim=1, descending=True, stable=True)[:, :_MASKS_PER_IMAGE]
    objects = torch.arange(images, device=boxes.device)[:, None], chosen % rows
    return MaskSamples(
        candidates=points.gather(1, chosen),
        boxes=boxes[objects],
        masks=masks[objects].float(),
        is_used=is_usable.gather(1, chosen),
    )


def mask_loss(bases: Tensor, attention: Tensor, samples: MaskSamples) -> Tensor:
    """Average the binary cross-entropy of the masks that are blended within the true boxes."""
    logits = blend(bases, attention, samples.boxes, size=samples.masks.shape[-1])
    errors = F.binary_cross_entropy_with_logits(logits, samples.masks, reduction="none")
    total = (errors.mean(dim=(2, 3)) * samples.is_used).sum()
    return _MASK_LOSS_WEIGHT * total / samples.is_used.sum().clamp(min=1)


def blend(bases: Tensor, attention: Tensor, boxes: Tensor, size: int) -> Tensor:
    """Weigh the bases (B, K, H, W) within each box (B, P, 4) by its attention (B, P, K, M, M).

    The result is the masks' logits (B, P, R, R), where R is `size`. Bilinear sampling is written as
    products of matrices, because the gradient of torchvision's RoIAlign is slow on a CPU.
    """
    centres = (torch.arange(size, device=bases.device) + 0.5) / size
    x0, y0, x1, y1 = (boxes / BASES_STRIDE).split(1, dim=2)
    rows = _bilinear(y0 + (y1 - y0) * centres, bases.shape[2])  # (B, P, R, H)
    columns = _bilinear(x0 + (x1 - x0) * centres, bases.shape[3])  # (B, P, R, W)
    strips = torch.einsum("bkhw,bpxw->bpkhx", bases, columns)
    crops = torch.einsum("bpyh,bpkhx->bpkyx", rows, strips)

    side = attention.shape[-1]
    enlarge = _bilinear(side * centres, side)  # (R, M)
    weights = (enlarge @ attention @ enlarge.T).softmax(dim=2)
    return (weights * crops).sum(dim=2)


def _bilinear(positions: Tensor, cells: int) -> Tensor:
    """Weigh a row of cells, whose centres are at 0.5, 1.5 and so on, to sample each position."""
    centres = torch.arange(cells, device=positions.device) + 0.5
    return (1 - (positions.clamp(0.5, cells - 0.5)[..., None] - centres).abs()).clamp(min=0)
