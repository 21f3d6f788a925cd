"""The centre line of a bent object, along which it can be straightened and bent again.

A bent rod fills a twentieth of the rectangle around it. Straightened, it fills its crop, so a
generator can draw it sharply, and any rod can then be given any other's bend. Points are complex
numbers, x + iy, in pixels.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage, sparse
from torch.nn import functional as F

from coalray.data.masks import fill
from coalray.data.sample import Instance

Points = NDArray[np.complex128]
Angles = NDArray[np.float64]

SEGMENTS = 32
_GRID_SIDE = 96
"""The centre line is sought on a grid with this many cells along the box's longer side."""
_GAP_COST = 4
"""A path may leave the mask, where something lies on the object, at this many times the cost."""
_SMOOTHING = 1.5
"""The centre line is blurred by this many cells, which takes the grid's steps out of it."""
_BREADTH_QUANTILE = 0.99
"""A spine's breadth holds this fraction of the object's pixels."""
_NEIGHBOUR_OFFSETS = (0, 1), (1, 0), (1, 1), (1, -1)
"""The rows and columns to four of a cell's neighbours. Edges go both ways, so these join eight."""


class Spine(NamedTuple):
    points: Points
    """The ends of `SEGMENTS` segments of equal length."""
    breadth: float

    @property
    def length(self) -> float:
        return float(np.abs(np.diff(self.points)).sum())

    @property
    def directions(self) -> Angles:
        """The angle of each segment from the x axis, with no jumps of a full turn."""
        return np.unwrap(np.angle(np.diff(self.points)))

    def at(self, along: NDArray[np.float64]) -> tuple[Points, Points]:
        """Return the points so far from the start, and their unit tangents.

        Beyond either end, the line goes straight on.
        """
        length = self.length
        stops = np.linspace(0, length, SEGMENTS + 1)
        middles = (stops[:-1] + stops[1:]) / 2
        tangents = np.exp(1j * np.interp(along, middles, self.directions))
        beyond = along - along.clip(0, length)
        return np.interp(along, stops, self.points) + beyond * tangents, tangents


def spine_along(directions: Angles, length: float, breadth: float) -> Spine:
    """Build a spine that starts at the origin, from the direction of each segment."""
    steps = length / SEGMENTS * np.exp(1j * directions)
    return Spine(np.concatenate([[0], steps.cumsum()]), breadth)


def find_spine(instance: Instance) -> Spine | None:
    """Find the path between an outline's two furthest ends that keeps to its middle."""
    x0, y0, x1, y1 = instance.box
    scale = _GRID_SIDE / max(x1 - x0, y1 - y0)
    origin = np.array([x0, y0]) - 1 / scale
    polygons = [(np.reshape(polygon, (-1, 2)) - origin) * scale for polygon in instance.polygons]
    size = math.ceil((x1 - x0) * scale) + 2, math.ceil((y1 - y0) * scale) + 2
    mask = np.asarray(fill([tuple(polygon.ravel()) for polygon in polygons], size)) > 0
    if mask.sum() < SEGMENTS:
        return None

    rows, columns = np.divmod(_centre_path(mask), mask.shape[1])
    line = ndimage.gaussian_filter1d(columns + 1j * rows, _SMOOTHING, mode="nearest") + 0.5 + 0.5j
    travelled = np.concatenate([[0], np.abs(np.diff(line)).cumsum()])
    points = np.interp(np.linspace(0, travelled[-1], SEGMENTS + 1), travelled, line)
    rows, columns = np.nonzero(mask)
    from_line = np.abs((columns + 0.5 + 1j * (rows + 0.5))[:, None] - line).min(axis=1)
    breadth = 2 * float(np.quantile(from_line, _BREADTH_QUANTILE)) + 1
    return Spine(points / scale + complex(*origin), breadth / scale)


def _centre_path(mask: NDArray[np.bool_]) -> list[int]:
    """Return the flat indices of the cells on the path, by Dijkstra's algorithm."""
    inside = np.flatnonzero(mask)
    plain = _grid_graph(np.where(mask, 1.0, _GAP_COST))

    def furthest_from(cell: int) -> int:
        distances = sparse.csgraph.dijkstra(plain, directed=False, indices=cell)
        return int(inside[distances[inside].argmax()])

    start = furthest_from(inside[0])
    end = furthest_from(start)
    depth = ndimage.distance_transform_edt(mask)
    central = _grid_graph(np.where(mask, 1 / depth.clip(min=1) ** 2, _GAP_COST))
    _, previous = sparse.csgraph.dijkstra(
        central, directed=False, indices=start, return_predecessors=True
    )
    path = [end]
    while path[-1] != start:
        path.append(int(previous[path[-1]]))
    return path


def _grid_graph(costs: NDArray[np.float64]) -> sparse.csr_array:
    """Join each cell to its eight neighbours, at their mean cost for each unit of distance."""
    height, width = costs.shape
    cells = np.arange(costs.size).reshape(costs.shape)
    starts, ends, weights = [], [], []
    for down, right in _NEIGHBOUR_OFFSETS:
        start = cells[: height - down, max(0, -right) : width - max(0, right)].ravel()
        end = start + down * width + right
        starts.append(start)
        ends.append(end)
        weights.append(math.hypot(down, right) * (costs.flat[start] + costs.flat[end]) / 2)
    edges = np.concatenate(starts), np.concatenate(ends)
    return sparse.csr_array((np.concatenate(weights), edges), shape=(costs.size, costs.size))


def straighten(image: Image.Image, spine: Spine, margin: float) -> Image.Image:
    """Resample the strip along a spine, `margin` times as long and broad, at the image's scale."""
    along = spine.length / 2 + _pixel_centres(margin * spine.length)
    across = _pixel_centres(margin * spine.breadth)
    points, tangents = spine.at(along)
    return resample(image, points + 1j * tangents * across[:, None])


def bend(strip: Image.Image, spine: Spine, margin: float) -> Image.Image:
    """Lay an RGBA strip along a spine, in an image `margin` times as large as the result.

    This undoes `straighten`, but for the position.
    """
    length, breadth = margin * spine.length, margin * spine.breadth
    strip = _resize_bands(strip, (max(2, round(length)), max(2, round(breadth))))
    # Laying the strip out at two points a pixel shows which stop on the spine each pixel is near.
    along = spine.length / 2 + _pixel_centres(2 * length) / 2
    points, tangents = spine.at(along)
    covered = points + 1j * tangents * _pixel_centres(2 * breadth)[:, None] / 2
    low = complex(covered.real.min(), covered.imag.min())
    extent = complex(covered.real.max(), covered.imag.max()) - low
    origin = low - (margin - 1) * extent / 2
    width, height = math.ceil(margin * extent.real) + 1, math.ceil(margin * extent.imag) + 1
    nearest = np.full((height, width), -1)
    in_image = covered - origin
    nearest[in_image.imag.astype(int), in_image.real.astype(int)] = np.arange(len(along))

    rows, columns = np.nonzero(nearest >= 0)
    stop = nearest[rows, columns]
    offsets = (columns + 0.5 + 1j * (rows + 0.5) + origin - points[stop]) / tangents[stop]
    x = ((along[stop] + offsets.real - spine.length / 2) / length + 0.5) * strip.width
    y = (offsets.imag / breadth + 0.5) * strip.height
    pixels = np.zeros((height, width, 4), np.uint8)
    # Resampling blends the edge's colours with those beside it, which must not be black.
    pixels[..., :3] = np.asarray(strip)[..., :3].mean(axis=(0, 1))
    pixels[rows, columns] = np.asarray(resample(strip, (x + 1j * y)[None]))[0]
    return Image.fromarray(pixels)


def resample(image: Image.Image, points: Points) -> Image.Image:
    """Read an RGBA image at an array of points. What lies outside it is transparent."""
    source = torch.from_numpy(np.array(image)).movedim(-1, 0)[None].float()
    fractions = np.stack([points.real / image.width, points.imag / image.height], axis=-1)
    grid = torch.from_numpy(2 * fractions - 1).float()[None]
    sampled = F.grid_sample(source, grid, padding_mode="border", align_corners=False)[0]
    sampled[3] *= (grid[0].abs() <= 1).all(dim=-1)
    return Image.fromarray(sampled.movedim(0, -1).round().byte().contiguous().numpy())


def _resize_bands(image: Image.Image, size: tuple[int, int]) -> Image.Image:
    """Resize each band alone. Pillow would otherwise blacken what is transparent."""
    return Image.merge(image.mode, [band.resize(size) for band in image.split()])


def _pixel_centres(length: float) -> NDArray[np.float64]:
    """Divide a length into about one part for each pixel, and count from its middle."""
    count = max(2, round(length))
    return ((np.arange(count) + 0.5) / count - 0.5) * length
