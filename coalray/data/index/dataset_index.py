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

    folders: list[Folder]
    format: str
    photos: list[Photo]
    given_splits: set[Split]
    """The splits that came with the dataset. The others were made by `assign_splits`."""
    problems: list[Problem]

    @property
    def folder(self) -> Folder:
        return self.folders[0]

    @property
    def chosen_splits(self) -> dict[str, Split]:
        """The splits that a run stores, to pass them as `earlier` to its next command."""
        given = self.given_splits - {"train"}
        return {p.pixels: p.split for p in self.photos if p.split and p.split not in given}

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

    def notices(self) -> list[str]:
        """Return the few lines that a training command prints after its count of photos."""
        if not self.problems:
            return []
        return [f"The data has {len(self.problems)} problems: see `coalray check`."]

    def save_cache(self) -> None:
        """Keep what was learnt from the files, if it changed. Nothing is cached yet."""

    def summary(self) -> DatasetSummary:
        return summarise(self.format, self.photos, self.problems)
