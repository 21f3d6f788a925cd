"""Which label format a folder holds, and what its labels say."""

from dataclasses import replace
from itertools import chain

from coalray.data.formats import coco, folders, labelme, split_lists, voc, yolo
from coalray.data.listing import Entry, Listing, Problem, split_in_path
from coalray.errors import UserError

_READERS = {"COCO": coco.read, "LabelMe": labelme.read, "VOC": voc.read, "YOLO": yolo.read}


def discover(listing: Listing) -> tuple[str, list[Entry]]:
    """The format that labels the most photos, and its entries with their given splits."""
    if not listing.files:
        raise UserError(f"{listing.folder} is not a folder with files in it. Check the path.")
    name, entries = _best_format(listing)
    labelled = {entry.photo for entry in entries}
    for photo in listing.photos:
        if photo not in labelled:
            message = "It has no labels, so it is left out. If it shows no object, say so in them."
            listing.report(photo, "unlabelled", message)
    listed = split_lists.read(listing)
    return name, [
        replace(entry, split=split)
        for entry in entries
        for split in sorted(listed.get(entry.photo, ()))
        or [entry.split or split_in_path(entry.photo) or split_in_path(entry.label_file)]
    ]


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
    entries = list(folders.read(listing))
    if not entries or listing.ending(".csv", ".xml"):
        raise UserError(
            f"Found no labels in {listing.folder} ({len(listing.photos)} photos). Looked for COCO "
            "or LabelMe .json, VOC .xml, YOLO .txt, and one folder of photos per class."
        )
    return entries
