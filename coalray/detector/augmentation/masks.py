"""What an affine transform and a window's edges do to an object's mask."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from coalray.detector.augmentation.affine import Affine
from coalray.detector.augmentation.arrays import to_device
from coalray.detector.data.image_labels import ImageLabels


def transform_masks(
    objects: Sequence[tuple[ImageLabels, int]],
    affine: Affine,
    boxes: NDArray[np.float64],
    side: int,
    device: torch.device,
) -> Tensor:
    """Resample N objects' masks to (N, side, side), so that each spans its visible box.

    An object is an image's labels and its index in them. Its transform has the same row of
    `affine`, and its row of `boxes` is counted from its window's centre.
    """
    if not objects:
        return torch.zeros(0, side, side, device=device)
    outlines = np.array([labels.outlines[index] for labels, index in objects])
    whole_centres = (outlines.min(axis=1) + outlines.max(axis=1)) / 2
    whole_halves = np.ptp(outlines, axis=1).clip(min=1e-6) / 2
    visible_centres = (boxes[:, :2] + boxes[:, 2:]) / 2
    visible_halves = (boxes[:, 2:] - boxes[:, :2]) / 2

    # Both boxes span -1 to 1 in `affine_grid`'s coordinates.
    inverses = np.linalg.inv(affine.matrices)
    linear = inverses * visible_halves[:, None]
    offsets = (inverses @ visible_centres[..., None])[..., 0] + affine.centres - whole_centres
    matrices = to_device(np.dstack([linear, offsets]) / whole_halves[..., None], device)
    masks = np.array([labels.masks[index] for labels, index in objects])
    grid = F.affine_grid(matrices, [len(objects), 1, side, side], align_corners=False)
    sources = torch.from_numpy(masks).to(device, non_blocking=True)[:, None] / 255
    return F.grid_sample(sources, grid, align_corners=False)[:, 0]
