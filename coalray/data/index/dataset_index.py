"""Everything that is known about a user's dataset once it has been read."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from coalray.data import images
from coalray.data.formats.listing import Problem
from coalray.data.index.summary import DatasetSummary, summarise
from coalray.data.photo import Photo, read_photo
from coalray.data.sample import Sample, Split
from coalray.store.folder import Folder


@dataclass(frozen=True)
class DatasetIndex:
    """The usable photos of a dataset, with their labels and splits but without their bytes."""

    folder: Folder
    format: str
    photos: list[Photo]
    given_splits: set[Split]
    """The splits that came with the dataset. The others were made by `assign_splits`."""
    problems: list[Problem]

    @property
    def classes(self) -> list[str]:
        return sorted({label for photo in self.photos for label in photo.labels})

    @property
    def boxed(self) -> bool:
        """Whether the dataset has boxes, which a dataset of class folders does not."""
        return any(photo.objects for photo in self.photos)

    def split(self, split: Split) -> list[Photo]:
        return [photo for photo in self.photos if photo.split == split]

    def read(self, photo: Photo) -> bytes:
        return read_photo(self.folder, photo.path, photo.embedded)

    def samples(self, photos: Sequence[Photo]) -> Iterator[Sample]:
        """Read these photos from the dataset's folder, one at a time."""
        for photo in photos:
            yield Sample(
                id=f"real/{photo.path}",
                image=images.portable(self.read(photo)),
                width=photo.width,
                height=photo.height,
                split=photo.split or "train",
                instances=photo.instances,
                category=photo.category,
            )

    def summary(self) -> DatasetSummary:
        return summarise(self.format, self.photos, self.problems)
