"""The steps from a folder of photos and label files to a `DatasetIndex`."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from coalray.config.settings import DataSettings
from coalray.data import images
from coalray.data.formats.discovery import discover
from coalray.data.formats.entry import Entry
from coalray.data.formats.listing import Listing, Problem
from coalray.data.formats.validation import validate_labels
from coalray.data.index.class_names import unify_class_names
from coalray.data.index.dataset_index import DatasetIndex
from coalray.data.index.deduplication import drop_exact_duplicates, drop_leaks
from coalray.data.index.near_duplicates import find_near_duplicates, make_thumbnail
from coalray.data.index.splits import assign_splits
from coalray.data.photo import Photo, read_photo
from coalray.data.sample import Split
from coalray.errors import UserError
from coalray.store.fingerprints import checksum
from coalray.store.folder import Folder

_DECODING_THREADS = 4
_PIXEL_CHECKSUM_DIGITS = 16


def index_dataset(
    folders: Folder | Sequence[Folder],
    settings: DataSettings | None = None,
    earlier: Mapping[str, Split] | None = None,
    cache: Folder | None = None,
) -> DatasetIndex:
    """Read and validate a dataset, remove its duplicates, and give each photo a split.

    `earlier` maps `Photo.pixels` to the splits that a run has already given. Those photos keep
    their splits.
    """
    folder, *others = [folders] if isinstance(folders, Folder) else folders
    if others:
        raise UserError("Give one folder of photos.")
    listing = Listing(folder)
    format_name, entries = discover(listing)
    photos = _inspect_all(listing, entries)
    given_splits = {photo.split for photo in photos if photo.split}
    photos = unify_class_names(photos, listing)
    photos = drop_exact_duplicates(photos, listing)
    near_duplicates = find_near_duplicates(photos)
    photos = assign_splits(photos, near_duplicates, settings or DataSettings(), earlier or {})
    photos = drop_leaks(photos, near_duplicates, listing)
    return DatasetIndex(
        folders=[folder],
        format=format_name,
        photos=photos,
        given_splits=given_splits,
        problems=listing.problems,
    )


def _inspect_all(listing: Listing, entries: list[Entry]) -> list[Photo]:
    """Return the usable photos in the order of their paths, and report the others."""
    photos = []
    with ThreadPoolExecutor(_DECODING_THREADS) as pool:
        for photo, problems in pool.map(partial(_inspect, listing.folder), entries):
            listing.problems += problems
            if photo:
                photos.append(photo)
    if not photos:
        last = listing.problems[-1]
        raise UserError(f"No photo in {listing.folder} can be used. {last.file}: {last.message}")
    return sorted(photos, key=lambda photo: photo.path)


def _inspect(folder: Folder, entry: Entry) -> tuple[Photo | None, list[Problem]]:
    """Decode one photo and validate its labels.

    The problems are returned, so that their order does not depend on which thread ends first.
    """
    try:
        data = read_photo(folder, entry.photo, entry.embedded)
        picture = images.decode(data)
    except (images.BadPhotoError, FileNotFoundError, ValueError) as error:
        message = f"It is left out: {error}."
        return None, [Problem(file=entry.photo, kind="bad-photo", message=message)]

    problems = []

    def report(kind: str, message: str) -> None:
        problems.append(Problem(file=entry.label_file, kind=kind, message=message))

    instances = validate_labels(entry, picture.size, images.orientation(data), report)
    if instances is None:
        return None, problems
    photo = Photo(
        path=entry.photo,
        embedded=entry.embedded,
        width=picture.width,
        height=picture.height,
        pixels=checksum(picture.tobytes())[:_PIXEL_CHECKSUM_DIGITS],
        thumbnail=make_thumbnail(picture),
        instances=instances,
        category=entry.category,
        split=entry.split,
    )
    return photo, problems
