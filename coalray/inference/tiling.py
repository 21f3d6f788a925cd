"""Cutting a resized photo into overlapping tiles, for a network that sees a part of it at once."""

import math

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, PositiveInt


class Tiling(BaseModel):
    """The size of a tile, which is the network's input, in the resized photo's pixels."""

    model_config = ConfigDict(frozen=True)

    width: PositiveInt
    height: PositiveInt
    overlap: PositiveInt
    """Neighbours share at least this much, so some tile sees the whole of any smaller object."""

    @property
    def size(self) -> tuple[int, int]:
        return self.width, self.height

    def tiles(self, size: tuple[int, int]) -> NDArray[np.intp]:
        """List the fewest tiles that cover this width and height, row by row, as boxes (T, 4)."""
        lefts = _spread(size[0], self.width, self.overlap)
        tops = _spread(size[1], self.height, self.overlap)
        return np.array([(x, y, x + self.width, y + self.height) for y in tops for x in lefts])


def _spread(length: int, tile: int, overlap: int) -> list[int]:
    """Return where the tiles start along one side, at even steps from one end to the other."""
    if length <= tile:
        return [0]
    last = length - tile
    steps = math.ceil(last / (tile - overlap))
    return [last * step // steps for step in range(steps + 1)]
