"""A contact sheet of a dataset with its labels drawn, on which misread labels are easy to see."""

from itertools import zip_longest

from PIL import Image

from coalray.data.drawing import labelled_sheet
from coalray.data.index import DatasetIndex
from coalray.data.photo import Photo

_MAX_PHOTOS = 24
_MAX_IN_DOUBT = 4


def overview(data: DatasetIndex) -> Image.Image:
    """Draw a sheet on which the classes and the clear belts take turns."""
    chosen: dict[str, Photo] = {}
    for one_of_each in zip_longest(*_candidates_by_class(data.photos)):
        for photo in one_of_each:
            if photo is not None:
                chosen.setdefault(photo.path, photo)
    # Labels that may have been drawn on a turned photo are the ones most worth a look.
    turned = {problem.file for problem in data.problems if problem.kind == "exif-orientation"}
    in_doubt = [photo for photo in data.photos if photo.path in turned][:_MAX_IN_DOUBT]
    chosen = {photo.path: photo for photo in in_doubt} | chosen
    photos = list(chosen.values())[:_MAX_PHOTOS]
    return labelled_sheet(data.samples(photos), data.classes)


def _candidates_by_class(photos: list[Photo]) -> list[list[Photo]]:
    """List some photos of each class, and some clear belts, from all over the dataset."""
    by_class: dict[str | None, list[Photo]] = {}
    # Sorting by checksum shuffles the photos, and does so the same way every time.
    for photo in sorted(photos, key=lambda photo: photo.pixels):
        if not photo.labels:
            by_class.setdefault(None, []).append(photo)
        for label in sorted(set(photo.labels)):
            by_class.setdefault(label, []).append(photo)
    return [members[:_MAX_PHOTOS] for members in by_class.values()]
