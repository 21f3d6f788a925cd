"""Reading a user's dataset whole: its photos, classes, splits and problems. Changes nothing."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from statistics import median

from pydantic import BaseModel

from coalray.config.settings import DataSettings
from coalray.data import images, near_duplicates
from coalray.data.boxes import area
from coalray.data.formats.discovery import discover
from coalray.data.formats.listing import Entry, Listing, Problem
from coalray.data.formats.validation import validate_labels
from coalray.data.photo import Photo, read_photo
from coalray.data.sample import SPLITS, Instance, Sample, Split, class_key
from coalray.data.splits import assign_splits
from coalray.errors import UserError
from coalray.store.fingerprints import checksum
from coalray.store.folder import Folder

_READERS = 4


class DatasetSummary(BaseModel):
    format: str
    images: int
    negatives: int
    """Photos labelled as showing no object."""
    boxes: dict[str, int]
    categories: dict[str, int]
    """Photos by class, for class folders."""
    splits: dict[Split, int]
    by_split: dict[Split, dict[str, int]]
    """Boxes, or for class folders photos, by split and class."""
    sizes: dict[str, int]
    """Photos by `WIDTHxHEIGHT`, the commonest first."""
    object_sizes: dict[str, float]
    """By class, the median box's side, as a share of its photo's."""
    problems: list[Problem]


@dataclass(frozen=True)
class DatasetIndex:
    folder: Folder
    format: str
    photos: list[Photo]
    given_splits: set[Split]
    """The splits that the dataset named itself."""
    problems: list[Problem]

    @property
    def classes(self) -> list[str]:
        return sorted({label for photo in self.photos for label in photo.labels})

    @property
    def boxed(self) -> bool:
        return any(photo.objects for photo in self.photos)

    def split(self, split: Split) -> list[Photo]:
        return [photo for photo in self.photos if photo.split == split]

    def read(self, photo: Photo) -> bytes:
        return read_photo(self.folder, photo.path, photo.embedded)

    def samples(self, photos: Sequence[Photo]) -> Iterator[Sample]:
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
        def count(photos: Sequence[Photo]) -> dict[str, int]:
            return dict(sorted(Counter(label for p in photos for label in p.labels).items()))

        sides = defaultdict(list)
        for photo in self.photos:
            for item in photo.objects:
                sides[item.label].append((area(item.box) / (photo.width * photo.height)) ** 0.5)
        return DatasetSummary(
            format=self.format,
            images=len(self.photos),
            negatives=sum(not photo.instances and not photo.category for photo in self.photos),
            boxes=count(self.photos) if self.boxed else {},
            categories={} if self.boxed else count(self.photos),
            splits={split: len(self.split(split)) for split in SPLITS},
            by_split={split: count(self.split(split)) for split in SPLITS},
            sizes=dict(Counter(f"{p.width}x{p.height}" for p in self.photos).most_common()),
            object_sizes={name: round(median(sides[name]), 3) for name in sorted(sides)},
            problems=self.problems,
        )


def index_dataset(
    folder: Folder, settings: DataSettings | None = None, earlier: Mapping[str, Split] | None = None
) -> DatasetIndex:
    """earlier: the splits that a run has already given to photos, which they keep."""
    listing = Listing(folder)
    name, entries = discover(listing)
    with ThreadPoolExecutor(_READERS) as pool:
        inspected = list(pool.map(partial(_inspect, folder), entries))
    listing.problems += [problem for _, problems in inspected for problem in problems]
    photos = sorted((photo for photo, _ in inspected if photo), key=lambda photo: photo.path)
    if not photos:
        first = listing.problems[-1]
        raise UserError(f"No photo in {folder} can be used. {first.file}: {first.message}")
    given = {photo.split for photo in photos if photo.split}
    photos = _without_copies(_with_one_spelling(photos, listing), listing)
    alike = near_duplicates.alike(photos)
    photos = assign_splits(photos, alike, settings or DataSettings(), earlier or {})
    return DatasetIndex(
        folder, name, _without_leaks(photos, alike, listing), given, listing.problems
    )


def _inspect(folder: Folder, entry: Entry) -> tuple[Photo | None, list[Problem]]:
    problems = []

    def report(kind: str, message: str, file: str = entry.label_file) -> None:
        problems.append(Problem(file=file, kind=kind, message=message))

    try:
        data = read_photo(folder, entry.photo, entry.embedded)
        picture = images.decode(data)
    except (images.BadPhotoError, FileNotFoundError, ValueError) as error:
        report("bad-photo", f"It is left out: {error}.", entry.photo)
        return None, problems
    if (
        instances := validate_labels(entry, picture.size, images.orientation(data), report)
    ) is None:
        return None, problems
    photo = Photo(
        path=entry.photo,
        embedded=entry.embedded,
        width=picture.width,
        height=picture.height,
        pixels=checksum(picture.tobytes())[:16],
        thumbnail=near_duplicates.thumbnail(picture),
        instances=instances,
        category=entry.category,
        split=entry.split,
    )
    return photo, problems


def _with_one_spelling(photos: list[Photo], listing: Listing) -> list[Photo]:
    """Each class takes its commonest spelling. A box that then stands twice is kept once."""
    uses = [
        (label, photo.path)
        for photo in photos
        for label in ([photo.category] if photo.category else [i.label for i in photo.instances])
    ]
    names: dict[str, str] = {}
    example = dict(uses)
    for label, _ in Counter(label for label, _ in sorted(uses)).most_common():
        name = names.setdefault(class_key(label), " ".join(label.split()))
        if name != label:
            listing.report(example[label], "class-spelling", f"'{label}' is read as '{name}'.")

    def respelt(photo: Photo) -> Photo:
        distinct: dict[object, Instance] = {}
        for item in photo.instances:
            name = names[class_key(item.label)]
            distinct.setdefault((name, item.box), replace(item, label=name))
        if len(distinct) < len(photo.instances):
            listing.report(photo.path, "duplicate-box", "A box stands twice, and is kept once.")
        category = photo.category and names[class_key(photo.category)]
        return replace(photo, instances=tuple(distinct.values()), category=category)

    return [respelt(photo) for photo in photos]


def _without_copies(photos: list[Photo], listing: Listing) -> list[Photo]:
    """Of identical photos, the one that is furthest from training stays."""
    rank = ["test", "val", "train", None]
    kept: dict[str, Photo] = {}
    for photo in sorted(photos, key=lambda p: (rank.index(p.split), -len(p.instances))):
        if (first := kept.setdefault(photo.pixels, photo)) is photo:
            continue
        if photo.split and photo.split != first.split:
            message = f"It is in {photo.split}, and in {first.split} as {first.path}"
            listing.report(photo.path, "leak", f"{message}. It is kept in {first.split} only.")
        else:
            message = f"It is the same photo as {first.path}, whose labels are used."
            listing.report(photo.path, "duplicate-photo", message)
    return sorted(kept.values(), key=lambda photo: photo.path)


def _without_leaks(
    photos: list[Photo], alike: Sequence[tuple[int, int]], listing: Listing
) -> list[Photo]:
    """A photo that was resized or compressed again is still the same photo."""
    leaked = set()
    for pair in alike:
        near, far = sorted((photos[n] for n in pair), key=lambda p: SPLITS.index(p.split))
        if near.split == far.split or near.path in leaked or not near_duplicates.is_copy(near, far):
            continue
        where = f"It is in {near.split}, and looks the same as {far.path} in {far.split}"
        if near_duplicates.same_objects(near, far):
            leaked.add(near.path)
            listing.report(near.path, "leak", f"{where}. It is left out.")
        else:
            listing.report(near.path, "near-copy", f"{where}. Both are kept.")
    return [photo for photo in photos if photo.path not in leaked]
