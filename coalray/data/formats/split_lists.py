"""The splits that a dataset gives: in `data.yaml`, in lists such as `train.txt`, or in names."""

import re
from dataclasses import replace

from coalray.data.formats.data_yaml import listed_names, named_splits, photos_listed_in
from coalray.data.formats.entry import Entry
from coalray.data.formats.inventory import stem
from coalray.data.formats.listing import Listing
from coalray.data.formats.split_names import (
    mentioned_splits,
    names_several_splits,
    split_in_name,
    split_in_path,
    split_named,
)
from coalray.data.images import is_photo
from coalray.data.sample import Split

_OTHER_VOC_TASKS = re.compile(r"ImageSets/(Action|Layout|Segmentation)/")
_MAY_BE_A_NOTE = re.compile(r"eval|dev|评估|\d$", re.IGNORECASE)
_POSSIBLE_ALIASES: list[tuple[Split, Split]] = [
    ("test", "val"),
    ("test", "train"),
    ("val", "train"),
]
"""People write `val: images/train` to say that they have no validation split."""


def with_given_splits(entries: list[Entry], listing: Listing) -> list[Entry]:
    """Set each entry's split from the split lists, or else from its label file or its path.

    A photo that is listed in two splits gets an entry for each, and is later reported as a leak.
    """
    listed = _read_split_lists(listing)
    result: list[Entry] = []
    for entry in entries:
        if entry.photo in listed:
            result.extend(replace(entry, split=split) for split in sorted(listed[entry.photo]))
        else:
            split = entry.split or split_in_path(entry.photo) or split_in_path(entry.label_file)
            result.append(replace(entry, split=split))
    _add_mentioned_splits(result)
    _report_photos_in_no_split(result, listing)

    labelled = {entry.photo for entry in entries}
    for file, photos in listing.split_lists.items():
        if not labelled.isdisjoint(photos):
            listing.findings.used.add(file)
    return result


def _add_mentioned_splits(entries: list[Entry]) -> None:
    """Give splits by longer names, where nothing plainer divides the dataset."""
    if len({entry.split for entry in entries} - {None}) > 1:
        return
    mentions = mentioned_splits(entry.photo for entry in entries)
    for entry in entries:
        mention = mentions.get(entry.photo)
        if mention and not entry.split:
            entry.split = mention.split
            if entry.category == mention.name:  # The folder is called `wood_train`.
                entry.category = mention.rest


def _report_photos_in_no_split(entries: list[Entry], listing: Listing) -> None:
    given = {entry.photo for entry in entries if entry.split}
    others = [entry.photo for entry in entries if entry.photo not in given]
    if others and any(entry.split == "train" for entry in entries):
        message = (
            f"The dataset names its splits, but none for {len(others)} photos, such as this one. "
            "They count as train. To hold them out, put them in a folder called val or test."
        )
        listing.report(others[0], "no-split", message)


def _read_split_lists(listing: Listing) -> dict[str, set[Split]]:
    """Map each listed photo to the splits that list it."""
    members: dict[Split, set[str]] = {}
    for named in named_splits(listing):
        members.setdefault(named.split, set()).update(named.photos)
    text_files = listing.ending(".txt")
    plainly_named = [file for file in text_files if split_named(stem(file))]
    for file in plainly_named:
        if split := _split_listed_by(file, listing):
            members.setdefault(split, set()).update(photos_listed_in(listing, file))
    # Beside a plainer list, one such as `val_fold2.txt` or `train_old.txt` is an alternative.
    plainly_listed = {split for split, photos in members.items() if photos}
    for file in text_files:
        if split_named(stem(file)) or split_in_name(file) in plainly_listed:
            continue
        if split := _split_listed_by(file, listing):
            members.setdefault(split, set()).update(photos_listed_in(listing, file))
    for alias, original in _POSSIBLE_ALIASES:
        if members.get(alias) == members.get(original):
            members.pop(alias, None)

    splits: dict[str, set[Split]] = {}
    for split in members:
        for photo in members[split]:
            splits.setdefault(photo, set()).add(split)
    return splits


def _split_listed_by(file: str, listing: Listing) -> Split | None:
    split = split_in_name(file)
    # Beside a photo called `test.jpg`, the file `test.txt` holds that photo's labels.
    if not split or listing.matcher.has_photo(stem(file)) or _OTHER_VOC_TASKS.search(file):
        return None
    if names_several_splits(stem(file)):
        return None
    # A longer name, a number or `evaluation` may also name a note, or labels whose photo is gone.
    name_is_enough = split_named(stem(file)) and not _MAY_BE_A_NOTE.search(stem(file))
    return split if name_is_enough or _lists_photos(file, listing) else None


def _lists_photos(file: str, listing: Listing) -> bool:
    """Tell a list such as `belt_val.txt` from other text by its first line."""
    with listing.parsing(file):
        names = listed_names(listing.text(file))
        return bool(names) and (is_photo(names[0]) or listing.matcher.has_photo(names[0]))
    return False
