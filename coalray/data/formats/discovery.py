"""Which label format a folder holds, and what its labels say."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from pathlib import PurePosixPath

from coalray.data.formats import coco, folders, labelme, split_lists, table, voc, yolo
from coalray.data.formats.listing import (
    Entry,
    Listing,
    Problem,
    nearness_of,
    own_name,
    split_in_path,
)
from coalray.data.formats.writing import INDEX
from coalray.data.sample import Split
from coalray.errors import UserError

_READERS = {
    "COCO": coco.read,
    "LabelMe": labelme.read,
    "VOC": voc.read,
    "CSV": table.read,
    "YOLO": yolo.read,
}


def discover(listing: Listing) -> tuple[str, list[Entry]]:
    """The format that labels the most photos, and its entries with their given splits."""
    if not listing.files:
        raise UserError(f"{listing.folder} is not a folder with files in it. Check the path.")
    name, entries = _best_format(listing)
    if name not in ("COCO", "CSV"):  # where a photo in two files may be one in two splits
        entries = _one_per_photo(entries, listing)
    labelled = {entry.photo for entry in entries}
    for photo in listing.photos:
        if photo not in labelled:
            message = "It has no labels, so it is left out. If it shows no object, say so in them."
            listing.report(photo, "unlabelled", message)
    listed = split_lists.read(listing)

    def splits(entry: Entry) -> Sequence[Split | None]:
        by_place = entry.split or split_in_path(entry.photo) or split_in_path(entry.label_file)
        return sorted(listed[entry.photo]) if entry.photo in listed else [by_place]

    return name, [replace(entry, split=split) for entry in entries for split in splits(entry)]


def _one_per_photo(entries: list[Entry], listing: Listing) -> list[Entry]:
    """A label file whose own photo is gone finds that photo's namesake, which has a nearer one."""

    def nearness(entry: Entry) -> tuple[int, ...]:
        name = PurePosixPath(own_name(entry.label_file))
        return nearness_of(entry.label_file, name, entry.photo)

    kept: dict[str, Entry] = {}
    for entry in sorted(entries, key=nearness, reverse=True):
        if (first := kept.setdefault(entry.photo, entry)) is not entry:
            message = f"It fits only {entry.photo}, whose labels are in {first.label_file}."
            listing.report(entry.label_file, "missing-photo", message)
    return sorted(kept.values(), key=lambda entry: entry.photo)


def _best_format(listing: Listing) -> tuple[str, list[Entry]]:
    found: dict[str, list[Entry]] = {}
    problems: dict[str, list[Problem]] = {}
    for name, read in _READERS.items():
        listing.problems = problems[name] = []
        try:
            found[name] = list(read(listing))
        except UserError:
            # Only YOLO, the last, refuses outright, and stray text files are common beside others.
            if name != "YOLO" or not any(found.values()):
                raise
    best = max(found, key=lambda name: len({entry.photo for entry in found[name]}))
    if not found[best]:
        return "class folders", _class_folders(listing, list(chain(*problems.values())))
    listing.problems = problems[best]
    for name, entries in found.items():
        if entries and name != best:
            message = f"There are {name} labels too. The {best} labels are used."
            listing.report(entries[0].label_file, "two-formats", message)
    return best, found[best]


def _class_folders(listing: Listing, problems: list[Problem]) -> list[Entry]:
    """Folders are classes only where nothing suggests labels that failed to be read."""
    if problems:
        first = problems[0]
        raise UserError(f"No labels in {listing.folder} can be used. {first.file}: {first.message}")
    entries, texts = list(folders.read(listing)), listing.ending(".txt")
    # A README and a licence are no labels, but many text files may be.
    unread = listing.ending(".csv", ".json", ".xml") + (texts if len(texts) > 2 else [])
    unread = [name for name in unread if name != INDEX]
    if unread or not entries:
        hint = f" {unread[0]} is none of these, or names no photo here." if unread else ""
        raise UserError(
            f"Found no labels in {listing.folder} ({len(listing.photos)} photos). Looked for COCO "
            f"or LabelMe .json, VOC .xml, YOLO .txt, CSV, and one folder of photos per class.{hint}"
        )
    return entries
