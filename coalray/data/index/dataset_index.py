"""Everything that is known about a user's dataset once it has been read."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from coalray.data import images
from coalray.data.formats.drafts import without_draft
from coalray.data.formats.problems import Findings, Problem, by_reason
from coalray.data.index.cache import IndexCache
from coalray.data.index.summary import DatasetSummary, summarise
from coalray.data.photo import Photo, read_photo
from coalray.data.sample import Sample, Split
from coalray.errors import UserError
from coalray.store.fingerprints import checksum
from coalray.store.folder import Folder


class DataChangedError(UserError):
    """A file is no longer what it was when the dataset was indexed."""

    def __str__(self) -> str:
        return (
            f"{self.args[0]} while coalray was working. Run the same command again, to use the "
            "data as it is now."
        )


class UnsavedCache(NamedTuple):
    document: IndexCache
    folder: Folder


@dataclass(frozen=True)
class DatasetIndex:
    """The usable photos of a dataset, with their labels and splits but without their bytes."""

    folders: list[Folder]
    format: str
    photos: list[Photo]
    """Every usable photo, including those that are held back and so have no split."""
    given_splits: set[Split]
    """The splits that came with the dataset. The others were made by `assign_splits`."""
    findings: Findings
    unsaved_cache: UnsavedCache | None = field(default=None, compare=False, repr=False)

    @property
    def problems(self) -> list[Problem]:
        return self.findings.problems

    @property
    def folder(self) -> Folder:
        return self.folders[0]

    @property
    def chosen_splits(self) -> dict[str, Split]:
        """The splits that a run stores, to pass them as `earlier` to its next command."""
        return {photo.pixels: photo.split for photo in self.photos if photo.split}

    @property
    def classes(self) -> list[str]:
        return sorted({label for photo in self.photos if photo.split for label in photo.labels})

    @property
    def boxed(self) -> bool:
        """Whether the dataset has boxes, which a dataset of class folders does not."""
        return any(photo.objects for photo in self.photos)

    def split(self, split: Split) -> list[Photo]:
        return [photo for photo in self.photos if photo.split == split]

    def read(self, photo: Photo) -> bytes:
        """Return a photo's bytes, if they are still those that its labels were checked on."""
        folder = self.folders[photo.folder_index]
        try:
            data = read_photo(folder, photo.file, photo.embedded)
        except FileNotFoundError as error:
            raise DataChangedError(f"{folder}/{photo.file} was removed") from error
        except (images.BadPhotoError, ValueError) as error:
            raise DataChangedError(f"{folder}/{photo.file} changed") from error
        if checksum(data) != photo.checksum:
            raise DataChangedError(f"{folder}/{photo.file} changed")
        return data

    def samples(self, photos: Sequence[Photo]) -> Iterator[Sample]:
        """Read these photos from the dataset's folder, one at a time."""
        for photo in photos:
            image = images.portable(self.read(photo))
            yield Sample(
                id=photo.sample_id,
                # With its draft, a checked frame would be unchecked again once it is exported.
                image=image if photo.model_labelled else without_draft(image),
                width=photo.width,
                height=photo.height,
                split=photo.split or "train",
                instances=photo.instances,
                category=photo.category,
                model_labelled=photo.model_labelled,
            )

    def notices(self) -> list[str]:
        """Return the few lines that a training command prints after its count of photos."""
        leaks = [p.message for p in self.problems if p.kind == "consecutive-frames"]
        return [*self.findings.notes, *leaks, *self.omissions()]

    def omissions(self) -> list[str]:
        """Return the lines that count the unused files and the problems."""
        lines = [f"Left out {group}." for group in by_reason(self.findings.left_out)]
        if self.problems:
            kinds = Counter(problem.kind for problem in self.problems)
            listed = ", ".join(f"{count} {kind}" for kind, count in kinds.items())
            lines.append(f"Problems: {listed}. `coalray check` explains each.")
        return lines

    def save_cache(self) -> None:
        """Store what was read for the next command, unless the cache already had all of it."""
        if self.unsaved_cache:
            self.unsaved_cache.document.save(self.unsaved_cache.folder)

    def summary(self) -> DatasetSummary:
        return summarise(self.format, self.photos, self.findings)
