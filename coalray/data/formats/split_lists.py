"""The splits that a dataset declares in `data.yaml` or in list files such as `train.txt`."""

import re
from pathlib import PurePosixPath

from coalray.data.formats.listing import Listing
from coalray.data.formats.matching import parse_foreign_path
from coalray.data.formats.readers.yolo import data_yamls
from coalray.data.formats.split_names import split_named
from coalray.data.sample import Split
from coalray.errors import UserError

_OTHER_VOC_TASKS = re.compile(r"ImageSets/(Action|Layout|Segmentation)/")
_POSSIBLE_ALIASES: list[tuple[Split, Split]] = [
    ("test", "val"),
    ("test", "train"),
    ("val", "train"),
]
"""People write `val: images/train` to say that they have no validation split."""


def read_split_lists(listing: Listing) -> dict[str, set[Split]]:
    """Map each listed photo to the splits that list it."""
    members: dict[Split, set[str]] = {}
    for split, photos in _from_data_yamls(listing) + _from_list_files(listing):
        members.setdefault(split, set()).update(photos)
    for alias, original in _POSSIBLE_ALIASES:
        if members.get(alias) == members.get(original):
            members.pop(alias, None)

    splits: dict[str, set[Split]] = {}
    for split in members:
        for photo in members[split]:
            splits.setdefault(photo, set()).add(split)
    return splits


def _from_data_yamls(listing: Listing) -> list[tuple[Split, list[str]]]:
    found = []
    for _, document in data_yamls(listing):
        for key, value in document.items():
            split = split_named(key)
            if split and value:
                paths = value if isinstance(value, list) else [value]
                for path in paths:
                    found.append((split, _photos_at(listing, str(path))))
    return found


def _from_list_files(listing: Listing) -> list[tuple[Split, list[str]]]:
    found = []
    for file in listing.ending(".txt"):
        stem = PurePosixPath(file).stem
        split = split_named(stem)
        # Beside a photo called `test.jpg`, the file `test.txt` holds that photo's labels.
        labels_a_photo = bool(listing.matcher.photos_named(PurePosixPath(stem)))
        if split and not labels_a_photo and not _OTHER_VOC_TASKS.search(file):
            found.append((split, _photos_listed_in(listing, file)))
    return found


def _photos_at(listing: Listing, path: str) -> list[str]:
    """Return the photos in the folder or the list file that a path in `data.yaml` names.

    The path may come from another machine, so its longest ending that exists here is used.
    """
    parts = [part for part in parse_foreign_path(path).parts if part not in ("/", "..")]
    for start in range(len(parts)):
        ending = "/" + "/".join(parts[start:])
        list_files = [file for file in listing.ending(".txt") if f"/{file}".endswith(ending)]
        photos = [photo for photo in listing.photos if f"{ending}/" in f"/{photo}"]
        # Every split may have a folder such as `images`. When only that is left of a longer
        # path, the folder must be at the top of the dataset.
        only_last_part_left = start > 0 and start == len(parts) - 1
        if only_last_part_left and not split_named(parts[-1]):
            photos = [photo for photo in photos if f"/{photo}".startswith(f"{ending}/")]
        if list_files or photos:
            for file in list_files:
                photos += _photos_listed_in(listing, file)
            return photos
    return []


def _photos_listed_in(listing: Listing, file: str) -> list[str]:
    """Read a list file. A broken one is an error, or its held-out photos would be trained on."""
    try:
        lines = [line for line in listing.text(file).splitlines() if line.strip()]
    except UnicodeDecodeError as error:
        raise UserError(f"The split list {file} is not UTF-8. Save it as UTF-8.") from error
    matches = [listing.matcher.photo_for(file, line) for line in lines]
    photos = [photo for photo in matches if photo]
    if lines and not photos:
        raise UserError(f"The split list {file} names no photo here. Give one photo on each line.")
    return photos
