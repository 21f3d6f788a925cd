"""Fitting the detector to the camera: what the training photos decide before any training.

Nothing here needs torch, so that `coalray check` can say what a run would choose.
"""

import math
import statistics
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from coalray.config.detector import DetectorSettings
from coalray.data.perspective import LabelledPhoto, Perspective, learn_perspective, touches_edges
from coalray.inference.preprocessing import Preprocessing
from coalray.inference.tiling import Tiling

_SIDE_MULTIPLE = 16
_MIN_SIDE = 64
_SMALL_QUANTILE, _TYPICAL_QUANTILE, _LARGE_QUANTILE = 0.25, 0.75, 0.97
"""The quantiles of the objects' sizes that decide the input, a mosaic's cells and a window."""
_LARGE_PHOTO_QUANTILE = 0.9
_MIN_CLASS_OBJECTS = 10
"""A class with fewer objects is measured only with the others, so that no wrong box decides."""
_MAX_PASS_SIDE = 640
"""An input of more pixels than this side's square is cut into tiles of at most this side."""
_OBJECT_MARGIN = 1.1
"""A training window, and the overlap of two tiles, are this many times as long as an object."""
_MAX_WINDOW_GROWTH = 2
"""Large objects enlarge a training window's side to at most this many times its setting."""
_MAX_WHOLE_INPUT = 1.2
"""An input of up to this many times a window's pixels is trained on whole."""
_MIN_OUTLINED_FRACTION = 0.5
_MIN_FOUND_SIDE = 8
"""Objects under this many pixels are often missed, since it is the finest stride of the heads."""
_PIXELS_PER_MILLISECOND = 8000
"""About how fast the cpu preset's network reads a photo on two cores."""


class DetectorSetup(NamedTuple):
    preprocessing: Preprocessing
    """How the finished model sees a photo."""
    window: tuple[int, int]
    """The width and height of a training image, which may show only a part of a photo."""
    typical_object: tuple[float, float]
    """The width and height that a window of a mosaic should hold."""
    perspective: Perspective
    masks: bool
    """Whether the detector learns outlines."""
    small_object: float
    """The side that a quarter of the smallest class's objects stay under, in the input's pixels."""
    is_full_size: bool
    """Whether the input has all of the photos' pixels, so that a larger one would not help."""

    @property
    def tiles(self) -> int:
        """How many passes of the network a photo takes."""
        tiling = self.preprocessing.tiling
        return len(tiling.tiles(self.preprocessing.size)) if tiling else 1

    @property
    def pixels(self) -> int:
        """How many pixels the network reads for a photo, which is what its time follows."""
        return self.tiles * math.prod(self.preprocessing.input_size)

    def describe(self) -> list[str]:
        """Tell the user what was chosen, and what a photo will cost."""
        (width, height), tiling = self.preprocessing.size, self.preprocessing.tiling
        passes = f"{self.tiles} tiles of {tiling.width}x{tiling.height}" if tiling else "one pass"
        milliseconds = float(f"{self.pixels / _PIXELS_PER_MILLISECOND:.1g}")
        lines = [
            f"The detector sees a photo at {width}x{height}, in {passes}. That is roughly "
            f"{milliseconds:g} ms a photo on two cores, for a network of the cpu preset's size."
        ]
        if self.small_object < _MIN_FOUND_SIDE:
            remedy = "Raise detector.max_size and detector.object_pixels."
            if self.is_full_size:
                remedy = "The photos have no more pixels, so move the camera closer."
            lines.append(
                f"Warning: many objects are then under {math.ceil(self.small_object)} pixels "
                f"across, and will often be missed. {remedy}"
            )
        if self.perspective.is_oblique:
            lines.append(
                "Objects' sizes depend on their places, so the camera is taken to look along the "
                "belt, and training keeps the photos upright."
            )
        if self.masks:
            lines.append("The labels have polygons, so the detector learns to draw outlines.")
        return lines


def set_up(photos: Sequence[LabelledPhoto], settings: DetectorSettings) -> DetectorSetup:
    """Choose the resolution, the augmentation and the heads that suit these training photos."""
    preprocessing = _input(photos, settings.size, settings)
    sides = _object_sides(photos, preprocessing)
    enlargement = settings.object_pixels / _small_object(sides)
    own_sizes = [math.sqrt(photo.width * photo.height) for photo in photos]
    own_size = float(np.quantile(own_sizes, _LARGE_PHOTO_QUANTILE, method="lower"))
    size = max(settings.size, min(settings.size * enlargement, own_size, settings.max_size))
    if size > settings.size:
        preprocessing = _input(photos, size, settings)
        sides = _object_sides(photos, preprocessing)

    large_object = _OBJECT_MARGIN * _largest_sides(sides, _LARGE_QUANTILE)
    if settings.object_pixels:
        preprocessing.tiling = _tiling(preprocessing.size, large_object.max())
    window = _window(preprocessing, large_object, settings)
    # Where the smallest class has enlarged the photo, windows that suit it would cut up the others.
    measured = sides if window != preprocessing.size else sides[:1]
    typical_width, typical_height = _largest_sides(measured, _TYPICAL_QUANTILE).tolist()
    objects = [instance for photo in photos for instance in photo.objects]
    outlined = sum(bool(instance.polygons) for instance in objects)
    can_learn_masks = outlined > 0 and outlined >= _MIN_OUTLINED_FRACTION * len(objects)
    return DetectorSetup(
        preprocessing=preprocessing,
        window=window,
        typical_object=(typical_width, typical_height),
        perspective=learn_perspective(photos) if settings.follow_camera else Perspective(),
        masks=settings.masks and settings.can_draw_outlines and can_learn_masks,
        small_object=_small_object(sides),
        is_full_size=size >= own_size,
    )


def _input(
    photos: Sequence[LabelledPhoto], size: float, settings: DetectorSettings
) -> Preprocessing:
    """Return an input of about `size` x `size` pixels."""
    if not settings.keep_shape:
        return Preprocessing(width=round(size), height=round(size), fit="stretch")
    # Frames of clear film may outnumber the labelled photos, and have another shape.
    labelled = [photo for photo in photos if photo.objects] or photos
    stretch = math.sqrt(statistics.median(photo.width / photo.height for photo in labelled))
    width, height = _round_side(size * stretch), _round_side(size * (1 / stretch))
    return Preprocessing(width=width, height=height, fit="pad")


def _object_sides(
    photos: Sequence[LabelledPhoto], preprocessing: Preprocessing
) -> list[NDArray[np.float64]]:
    """Measure the boxes' widths and heights in the input: of all objects, and of each class.

    A class's own measure leaves out the objects that the photo's edge has cut.
    """
    everything = []
    by_class: dict[str, list[NDArray[np.float64]]] = defaultdict(list)
    for photo in photos:
        scales = np.divide(preprocessing.size, (photo.width, photo.height))
        if preprocessing.fit == "pad":
            scales[:] = scales.min()
        for instance in photo.objects:
            x0, y0, x1, y1 = instance.box
            everything.append(scales * (x1 - x0, y1 - y0))
            if not touches_edges(np.divide(instance.box, (photo.width, photo.height) * 2)).any():
                by_class[instance.label].append(everything[-1])
    if not everything:
        return [np.array([preprocessing.size], dtype=float)]
    classes = [np.array(sides) for sides in by_class.values() if len(sides) >= _MIN_CLASS_OBJECTS]
    return [np.array(everything), *classes]


def _small_object(groups: Sequence[NDArray[np.float64]]) -> float:
    areas = (np.quantile(sides.prod(axis=1), _SMALL_QUANTILE) for sides in groups)
    return math.sqrt(min(areas))


def _largest_sides(groups: Sequence[NDArray[np.float64]], fraction: float) -> NDArray[np.float64]:
    """Return the width and the height that this fraction of every group stays within."""
    return np.asarray(np.max([np.quantile(sides, fraction, axis=0) for sides in groups], axis=0))


def _tiling(size: tuple[int, int], large_object: float) -> Tiling | None:
    """Choose the smallest tiles of which no more are needed than of the largest."""
    if size[0] * size[1] <= _MAX_PASS_SIDE**2:
        return None
    overlap = math.ceil(min(large_object, _MAX_PASS_SIDE / 3))

    def tile_side(length: int) -> int:
        count = max(1, math.ceil((length - overlap) / (_MAX_PASS_SIDE - overlap)))
        side = (length + (count - 1) * overlap) / count
        return min(length, _SIDE_MULTIPLE * math.ceil(side / _SIDE_MULTIPLE))

    return Tiling(width=tile_side(size[0]), height=tile_side(size[1]), overlap=overlap)


def _window(
    preprocessing: Preprocessing, large_object: NDArray[np.float64], settings: DetectorSettings
) -> tuple[int, int]:
    """Choose a training image of about `window` pixels square, or larger if the objects are."""
    if settings.window is None or not settings.can_train_on_windows:
        return preprocessing.input_size
    limits = np.array(preprocessing.input_size)
    if limits.prod() <= _MAX_WHOLE_INPUT * settings.window**2:
        return preprocessing.input_size
    shorter_side = min(settings.window, limits.min())
    sides = np.where(limits == limits.min(), shorter_side, settings.window**2 / shorter_side)
    sides = np.maximum(sides, np.minimum(large_object, _MAX_WINDOW_GROWTH * settings.window))
    width, height = np.minimum([_round_side(side) for side in sides], limits).tolist()
    return width, height


def _round_side(pixels: float) -> int:
    return max(_MIN_SIDE, _SIDE_MULTIPLE * round(pixels / _SIDE_MULTIPLE))
