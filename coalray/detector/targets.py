"""The labels of a batch of training images, in the form that every loss takes."""

from typing import NamedTuple

from torch import Tensor
from torch.nn import functional as F

BACKGROUND = 0
IGNORED = -1
"""The label of a region that counts neither as an object nor as background."""
_LEAST_PADDED_ROWS = 8


class Targets(NamedTuple):
    """The objects of B images. Every image has M rows, and the unused ones are padding."""

    boxes: Tensor
    """(B, M, 4): x0, y0, x1, y1 as fractions of the image's width and height."""
    labels: Tensor
    """(B, M): a class numbered from 1, or `IGNORED`, or `BACKGROUND` for padding."""
    masks: Tensor | None = None
    """(B, M, R, R): how much of each cell of a box its object covers, from 0 to 1.

    It is all zero for a row without a polygon, and None if the network draws no outlines.
    """

    def padded(self) -> "Targets":
        """Add unused rows up to a power of two, so that batches come in only a few shapes."""
        rows = self.labels.shape[1]
        missing = max(_LEAST_PADDED_ROWS, 1 << (rows - 1).bit_length()) - rows
        return Targets(
            F.pad(self.boxes, (0, 0, 0, missing)),
            F.pad(self.labels, (0, missing), value=BACKGROUND),
            None if self.masks is None else F.pad(self.masks, (0, 0, 0, 0, 0, missing)),
        )
