"""YOLO's `data.yaml`, and the folders and list files of photos that it names."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import yaml

from coalray.data.formats.inventory import parent
from coalray.data.formats.listing import Listing
from coalray.data.formats.matching import parse_foreign_path
from coalray.data.formats.split_names import split_named
from coalray.data.sample import Split
from coalray.errors import UserError

_PHOTO_AND_LABEL = re.compile(r"(.+\.\w+)\s+(?:\d+|\S+\.xml)")
"""PaddlePaddle's lists have a class number or a label file after each photo."""


class NamedSplit(NamedTuple):
    """The photos that one path in a `data.yaml` stands for."""

    yaml_file: str
    split: Split
    photos: list[str]


def data_yamls(listing: Listing) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield the path and content of each YAML file that has `names`, whatever it is called."""
    for file in listing.ending(".yaml", ".yml"):
        with listing.parsing(file):
            try:
                # BaseLoader keeps every value as text, so a class called `no` is not False.
                document = yaml.load(listing.text(file), yaml.BaseLoader)
            except yaml.YAMLError as error:
                one_line = " ".join(str(error).split())
                raise ValueError(one_line) from error
            if isinstance(document, dict) and "names" in document:
                listing.findings.used.add(file)
                yield file, document


def named_splits(listing: Listing) -> list[NamedSplit]:
    photos_by_folder = defaultdict(list)
    for photo in listing.photos:
        photos_by_folder[parent(photo)].append(photo)
    found = []
    for file, document in data_yamls(listing):
        for key, value in document.items():
            split = split_named(key)
            if not split or not value:
                continue
            for path in value if isinstance(value, list) else [value]:
                photos = _photos_at(listing, photos_by_folder, parent(file), str(path))
                found.append(NamedSplit(file, split, photos))
    return found


def photos_listed_in(listing: Listing, file: str) -> list[str]:
    """Read a list file. A broken one is an error, or its held-out photos would be trained on."""
    try:
        names = listed_names(listing.text(file))
    except UnicodeError as error:
        raise UserError(f"Cannot read the split list {file}. {listing.wrong_encoding}") from error
    matches = [listing.matcher.photo_for(file, name) for name in names]
    photos = [photo for photo in matches if photo]
    if names and not photos:
        raise UserError(f"The split list {file} names no photo here. Give one photo on each line.")
    listing.split_lists[file] = photos
    return photos


def listed_names(text: str) -> list[str]:
    names = []
    for line in text.splitlines():
        name = line.strip().strip('"')
        with_label = _PHOTO_AND_LABEL.fullmatch(name)
        if name:
            names.append(with_label[1] if with_label else name)
    return names


def _photos_at(
    listing: Listing, photos_by_folder: dict[str, list[str]], home: str, path: str
) -> list[str]:
    """Return the photos in the folder or the list file that a path in `data.yaml` names.

    The path may come from another machine, so its longest ending that exists here is used. It is
    looked for in `home`, which is the YAML file's folder, and then anywhere.
    """
    parts = [part for part in parse_foreign_path(path).parts if part not in ("/", "..")]
    text_files = listing.ending(".txt") if path.lower().endswith(".txt") else []
    for start in range(len(parts)):
        ending = "/".join(parts[start:])
        lists = [file for file in text_files if f"/{file}".endswith(f"/{ending}")]
        folders = [folder for folder in photos_by_folder if f"/{ending}/" in f"/{folder}/"]
        at_home = posixpath.join(home, ending)
        folders_at_home = [folder for folder in folders if f"{folder}/".startswith(f"{at_home}/")]
        # Every split may have a folder such as `images`. When only that is left of a longer
        # path, the folder must be beside the YAML file or at the top of the dataset.
        only_last_part_left = start > 0 and start == len(parts) - 1
        if only_last_part_left and not split_named(parts[-1]):
            folders = [folder for folder in folders if f"{folder}/".startswith(f"{ending}/")]
        # Ultralytics writes its own pictures to `runs/detect/train` and `runs/detect/val`.
        outside_runs = [folder for folder in folders if "runs" not in folder.split("/")]
        best_folders = folders_at_home or outside_runs or folders
        photos = [photo for folder in best_folders for photo in photos_by_folder[folder]]
        if lists or photos:
            for file in [at_home] if at_home in lists else lists:
                photos += photos_listed_in(listing, file)
            return photos
    return []
