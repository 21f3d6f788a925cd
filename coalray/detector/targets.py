"""What a batch of images should give, as both losses take it."""

from typing import NamedTuple

from torch import Tensor

BACKGROUND, IGNORED = 0, -1


class Targets(NamedTuple):
    boxes: Tensor
    """(B, M, 4): x0, y0, x1, y1 as shares of the image."""
    labels: Tensor
    """(B, M): a class from 1, `IGNORED`, or `BACKGROUND` where the row is padding."""
