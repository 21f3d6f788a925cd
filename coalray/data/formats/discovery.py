"""Finding out which label format a dataset uses, and reading it."""

from dataclasses import replace
from itertools import chain
from pathlib import PurePosixPath

from coalray.data.formats.entry import Entry
from coalray.data.formats.listing import Listing, Problem
from coalray.data.formats.matching import MatchScore, match_score, without_suffix
from coalray.data.formats.readers import class_folders, coco, csv_table, labelme, voc, yolo
from coalray.data.formats.split_lists import read_split_lists
from coalray.data.formats.split_names import split_in_path
from coalray.data.formats.writing import INDEX
from coalray.errors import UserError

# When two formats label equally many photos, the earlier one is used.
_READERS = {
    "COCO": coco.read,
    "LabelMe": labelme.read,
    "VOC": voc.read,
    "CSV": csv_table.read,
    "YOLO": yolo.read,
}
_MANY_PHOTOS_PER_FILE = "COCO", "CSV"
"""In these formats, a photo that is in two label files may be a photo that is in two splits."""
_MAX_STRAY_TEXT_FILES = 2
"""A README and a licence are not labels, but more text files than that may be."""


def discover(listing: Listing) -> tuple[str, list[Entry]]:
    """Return the name and the entries of the format that labels the most photos.

    Each entry has the split that the dataset gives it, if any.
    """
    if not listing.files:
        raise UserError(f"{listing.folder} is not a folder with files in it. Check the path.")
    format_name, entries = _read_best_format(listing)
    if format_name not in _MANY_PHOTOS_PER_FILE:
        entries = _one_per_photo(entries, listing)
    _report_unlabelled(entries, listing)
    return format_name, _with_given_splits(entries, listing)


def _read_best_format(listing: Listing) -> tuple[str, list[Entry]]:
    """Try every reader. Only the problems of the format that is chosen stay in the listing."""
    found: dict[str, list[Entry]] = {}
    problems: dict[str, list[Problem]] = {}
    for name, read in _READERS.items():
        listing.problems = []
        try:
            found[name] = list(read(listing))
        except UserError:
            # Stray text files are common beside other formats, so the YOLO reader's refusal
            # counts only when no earlier reader found anything.
            if name != "YOLO" or not any(found.values()):
                raise
        problems[name] = listing.problems

    best = max(found, key=lambda name: len({entry.photo for entry in found[name]}))
    if not found[best]:
        return "class folders", _read_class_folders(listing, list(chain(*problems.values())))
    listing.problems = problems[best]
    for name, entries in found.items():
        if entries and name != best:
            message = f"There are {name} labels too. The {best} labels are used."
            listing.report(entries[0].label_file, "two-formats", message)
    return best, found[best]


def _read_class_folders(listing: Listing, problems: list[Problem]) -> list[Entry]:
    """Take folder names as classes, unless there are signs of labels that no reader understood."""
    if problems:
        first = problems[0]
        raise UserError(f"No labels in {listing.folder} can be used. {first.file}: {first.message}")
    entries = list(class_folders.read(listing))
    unread = _possible_label_files(listing)
    if unread or not entries:
        hint = f" {unread[0]} is none of these, or names no photo here." if unread else ""
        raise UserError(
            f"Found no labels in {listing.folder} ({len(listing.photos)} photos). Looked for COCO "
            f"or LabelMe .json, VOC .xml, YOLO .txt, CSV, and one folder of photos per class.{hint}"
        )
    return entries


def _possible_label_files(listing: Listing) -> list[str]:
    files = [name for name in listing.ending(".csv", ".json", ".xml") if name != INDEX]
    text_files = listing.ending(".txt")
    if len(text_files) > _MAX_STRAY_TEXT_FILES:
        files += text_files
    return files


def _one_per_photo(entries: list[Entry], listing: Listing) -> list[Entry]:
    """Keep only the best-matching label file of each photo.

    A label file whose own photo was deleted matches a photo of the same name in another folder.
    """

    def score(entry: Entry) -> MatchScore:
        name = PurePosixPath(without_suffix(entry.label_file))
        return match_score(entry.label_file, name, entry.photo)

    kept: dict[str, Entry] = {}
    for entry in sorted(entries, key=score, reverse=True):
        best = kept.setdefault(entry.photo, entry)
        if best is not entry:
            message = f"It fits only {entry.photo}, whose labels are in {best.label_file}."
            listing.report(entry.label_file, "missing-photo", message)
    return sorted(kept.values(), key=lambda entry: entry.photo)


def _report_unlabelled(entries: list[Entry], listing: Listing) -> None:
    labelled = {entry.photo for entry in entries}
    for photo in listing.photos:
        if photo not in labelled:
            message = "It has no labels, so it is left out. If it shows no object, say so in them."
            listing.report(photo, "unlabelled", message)


def _with_given_splits(entries: list[Entry], listing: Listing) -> list[Entry]:
    """Set each entry's split from the split lists, or else from its label file or its folders.

    A photo that is listed in two splits gets an entry for each, and is later reported as a leak.
    """
    listed = read_split_lists(listing)
    result: list[Entry] = []
    for entry in entries:
        if entry.photo in listed:
            result.extend(replace(entry, split=split) for split in sorted(listed[entry.photo]))
        else:
            split = entry.split or split_in_path(entry.photo) or split_in_path(entry.label_file)
            result.append(replace(entry, split=split))
    return result
