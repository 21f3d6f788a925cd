"""Which photos a detector has seen once it is trained, and which are new to its starting model."""

from coalray.data.frames.trace import traces_of
from coalray.data.index import DatasetIndex
from coalray.data.sample import Split
from coalray.inference.card import SeenPhotos


def pixels_of(data: DatasetIndex, split: Split | None) -> set[str]:
    """Return the pixel fingerprints of a split's photos, or of those that are in no split."""
    return {photo.pixels for photo in data.photos if photo.split == split}


def seen_after_training(data: DatasetIndex, before: SeenPhotos) -> SeenPhotos:
    trained = before.trained | pixels_of(data, "train")
    validated = (before.validated | pixels_of(data, "val")) - trained
    held_back = (before.held_back | pixels_of(data, None)) - trained - validated
    traces = traces_of([*data.split("train"), *data.split("val")])
    pseudo_labelled = before.pseudo_labelled - pixels_of(data, "train")
    return SeenPhotos(trained, validated, held_back, {**traces, **before.traces}, pseudo_labelled)


def new_photos(data: DatasetIndex, before: SeenPhotos) -> frozenset[str]:
    """Return the ids of the training photos whose labels the starting model has not seen."""
    labelled = before.labelled
    return frozenset(one.sample_id for one in data.split("train") if one.pixels not in labelled)
