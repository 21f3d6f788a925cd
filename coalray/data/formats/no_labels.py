"""When no reader finds labels: deciding whether folders are classes, or else saying why not."""

import re
from contextlib import suppress

from coalray.data.formats.entry import Entry
from coalray.data.formats.inventory import in_mask_folder, stem, why_not_a_photo
from coalray.data.formats.listing import Listing
from coalray.data.formats.outputs import EXPORT_TABLE
from coalray.data.formats.problems import Problem, by_reason
from coalray.data.formats.split_names import split_in_name
from coalray.errors import UserError
from coalray.store.folder import FileTooLargeError

USE_FOLDERS = "folders"
"""The value of `data.labels` that takes folder names as classes, whatever else is there."""
LABEL_SUFFIXES = ".json", ".xml", ".csv", ".tsv", ".txt"

_SUGGESTIVE_SUFFIXES = (
    ".json", ".xml", ".csv", ".tsv", ".jsonl", ".ndjson", ".geojson", ".manifest", ".odgt", ".xlsx",
    ".xls", ".ods", ".mat", ".npy", ".npz", ".pkl", ".h5", ".parquet", ".tfrecord", ".record",
)  # fmt: skip
_MAX_STRAY_TEXT_FILES = 2
"""A README and a licence are not labels, but more text files than that may be."""
_FOUR_NUMBERS = re.compile(rb"(\d+(\.\d+)?[ ,;\t]+){3}\d")
_LABEL_WORD = re.compile(r"label|annot|mask|export|标注|标签", re.IGNORECASE)
_LABEL_STUDIO = re.compile(
    rb'"(completed_by|from_name|original_width)"|annotation_id|/data/upload/'
)
_FILES_LOOKED_INTO = 5


def check_folders_are_classes(
    listing: Listing, entries: list[Entry], problems: list[Problem]
) -> None:
    """Refuse to take folder names as classes if there is any sign of other labels."""
    suspects = _possible_label_files(listing)
    for file in suspects[:_FILES_LOOKED_INTO]:
        if _holds(listing, file, _LABEL_STUDIO) and not problems:
            raise UserError(
                f"{file} in {listing.folder} is in Label Studio's own format, which is not read. "
                "Export the project again as COCO, Pascal VOC XML or YOLO."
            )
    if problems:
        first = problems[0]
        raise UserError(
            f"No labels in {listing.folder} can be used. {first.file}: {first.message}"
            + _describe_left_out(listing)
        )
    escape = f" If the folders are the classes, add --set data.labels={USE_FOLDERS}."
    if mask := _a_mask(listing, entries):
        raise UserError(
            f"{listing.folder} is labelled with segmentation masks, such as {mask}, which are not "
            f"read. Export the labels as COCO, or as polygons in LabelMe or YOLO.{escape}"
        )
    if suspects:
        hint = f" {suspects[0]} is none of these, or names no photo here."
        raise nothing_to_read(listing, hint + escape if entries else hint)
    for file, reason in listing.inventory.findings.left_out.items():
        if entries and reason in ("archive", "unreadable") and _LABEL_WORD.search(file):
            raise nothing_to_read(listing, f" {file} may hold them.{escape}")


def nothing_to_read(listing: Listing, hint: str = "") -> UserError:
    """Word the error for a folder with no labelled photo."""
    folder = listing.folder
    if not listing.files and not listing.inventory.findings.left_out:
        advice = why_not_a_photo(str(folder)) or "Check the path."
        return UserError(f"{folder} is not a folder with files in it. {advice}")
    return UserError(
        f"Found no labels in {folder} ({len(listing.photos)} photos). Looked for COCO or LabelMe "
        ".json, VOC or CVAT .xml, YOLO .txt, CSV, and one folder of photos per class."
        f"{hint}{_describe_left_out(listing)}"
    )


def _describe_left_out(listing: Listing) -> str:
    """Name the files that were never tried, which may be why nothing was found."""
    findings = listing.inventory.findings
    first_of_kind = {problem.kind: problem for problem in reversed(findings.problems)}
    sentences = [f" {problem.file}: {problem.message}" for problem in first_of_kind.values()]
    for group in by_reason(findings.left_out):
        if group.reason in ("output", "video"):
            sentences.append(f" Left out {group}.")
    return "".join(sentences)


def _possible_label_files(listing: Listing) -> list[str]:
    files = [name for name in listing.ending(*_SUGGESTIVE_SUFFIXES) if name != EXPORT_TABLE]
    text_files = [name for name in listing.ending(".txt") if not split_in_name(name)]
    text_files = [name for name in text_files if not stem(name).lower().startswith("readme")]
    if len(text_files) > _MAX_STRAY_TEXT_FILES:
        return files + text_files
    return files + [name for name in text_files if _holds(listing, name, _FOUR_NUMBERS)]


def _holds(listing: Listing, file: str, pattern: re.Pattern[bytes]) -> bool:
    with suppress(FileTooLargeError, FileNotFoundError):
        return bool(pattern.search(listing.read(file)))
    return False


def _a_mask(listing: Listing, entries: list[Entry]) -> str | None:
    """Find a mask by its name, or as the only "class", whose pictures mirror the other photos."""
    for file, reason in listing.inventory.findings.left_out.items():
        if reason == "mask":
            return file
    if len({entry.category for entry in entries}) != 1:
        return None
    in_the_class = {entry.photo for entry in entries}
    other_stems = {stem(photo) for photo in listing.photos if photo not in in_the_class}
    # Masks may also be named apart from their photos, as `mask_1.png` and `image_1.jpg` are.
    if in_mask_folder(entries[0].photo) and len(other_stems) > len(entries) / 2:
        return entries[0].photo
    paired = [entry.photo for entry in entries if stem(entry.photo) in other_stems]
    return paired[0] if len(paired) > len(entries) / 2 else None
