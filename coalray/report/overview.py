"""A sheet of a dataset's photos with their labels drawn, which shows a misread at a glance."""

from itertools import chain, zip_longest

from PIL import Image

from coalray.data.drawing import labelled_sheet
from coalray.data.index import DatasetIndex
from coalray.data.photo import Photo

_PHOTOS = 24


def overview(data: DatasetIndex) -> Image.Image:
    """Each class in turn, and clear belts, from all over the set."""
    kinds: dict[str | None, list[Photo]] = {}
    for photo in sorted(data.photos, key=lambda photo: photo.pixels):
        for label in sorted(set(photo.labels)) or [None]:  # type: ignore[list-item]
            kinds.setdefault(label, []).append(photo)
    turns = filter(None, chain(*zip_longest(*(photos[:_PHOTOS] for photos in kinds.values()))))
    chosen = list({photo.path: photo for photo in turns}.values())[:_PHOTOS]
    return labelled_sheet(data.samples(chosen), data.classes)
