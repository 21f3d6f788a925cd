"""Finding generated images that are copies of training images.

A sample is a copy if it is much nearer to one training image than to the others. Distances are
taken between thumbnails, because in pixels a copy is nearer than any image of another object.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from coalray.gan.metrics.features import on_backdrop

FLIPS: tuple[tuple[int, ...], ...] = ((), (-1,), (-2,), (-1, -2))
"""The axes to flip for each mirror image. A mirrored copy is still a copy."""

_THUMBNAIL_SIDE = 32
_IMAGES_AT_ONCE = 256
_COPY_RATIO = 1 / 3
"""A sample is a copy if its `NearestImages.ratio` is under this."""
_NEIGHBOUR_RANK = 4
"""The ratio divides by the distance to the fourth nearest image, as one or two may be alike."""
_DUPLICATE_DISTANCE = 0.2
"""Real images nearer than this fraction of their mean distance are video frames of one object."""


class NearestImages(NamedTuple):
    """For each generated image, the training image that it is most like."""

    image: Tensor
    """An index into the training images."""
    flip: Tensor
    """An index into `FLIPS`."""
    ratio: Tensor
    """The distance to that image, divided by the distance to the fourth nearest distinct one."""


class MemorisationCheck:
    def __init__(self, real: Tensor, references: Tensor) -> None:
        """Take every training image, as uint8, and the indices of the reference set among them."""
        self._thumbnails = _thumbnails(real)
        self.distinct = _without_duplicates(self._thumbnails[references])
        """The positions in `references` of the images that do not repeat an earlier one."""
        self._neighbours = references[self.distinct]

    def copied_fraction(self, images: Tensor) -> float:
        return (self.nearest(images).ratio < _COPY_RATIO).float().mean().item()

    def nearest(self, images: Tensor) -> NearestImages:
        real = self._thumbnails.flatten(1)
        samples = _thumbnails(images).to(real.device)  # A large training set stays on the host.
        by_flip = torch.stack([torch.cdist(samples.flip(axes).flatten(1), real) for axes in FLIPS])
        distances, flips = by_flip.min(dim=0)  # Both are (samples, training images).
        nearest_distance, nearest_image = distances.min(dim=1)
        rank = min(_NEIGHBOUR_RANK, len(self._neighbours))
        neighbour_distance = distances[:, self._neighbours].kthvalue(rank).values
        return NearestImages(
            image=nearest_image,
            flip=flips.gather(1, nearest_image[:, None])[:, 0],
            ratio=nearest_distance / neighbour_distance.clamp(min=1e-6),
        )


def _without_duplicates(thumbnails: Tensor) -> Tensor:
    """Return the indices of the images that do not repeat an earlier one, and at least two.

    Duplicates are so near to each other that, if they counted, all else would seem far away.
    """
    distances = torch.cdist(thumbnails.flatten(1), thumbnails.flatten(1)).cpu()
    alike = distances < _DUPLICATE_DISTANCE * distances.mean()
    repeats_earlier = alike.tril(-1).any(dim=1)
    distinct = (~repeats_earlier).nonzero()[:, 0]
    return distinct if len(distinct) > 1 else torch.arange(2)


def _thumbnails(images: Tensor) -> Tensor:
    side = min(_THUMBNAIL_SIDE, images.shape[-1])
    chunks = images.split(_IMAGES_AT_ONCE)
    return torch.cat([F.adaptive_avg_pool2d(on_backdrop(chunk) / 255, side) for chunk in chunks])
