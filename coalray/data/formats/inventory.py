"""Sorting a folder's files into photos, possible labels, and files that are left out.

Prediction uses this too, so it needs none of the label readers' libraries.
"""

import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from coalray.data import images
from coalray.data.formats.outputs import find_outputs
from coalray.data.formats.problems import Findings
from coalray.data.images import is_photo
from coalray.errors import UserError
from coalray.store.folder import Folder

_SYSTEM_FILE = re.compile(
    r"(^|/)(\.|(__MACOSX|@eaDir|\$RECYCLE\.BIN|System Volume Information|lost\+found|Thumbs\.db"
    r"|desktop\.ini)(/|$))",
    re.IGNORECASE,
)
_ARCHIVE = re.compile(r"\.(zip|7z|rar|tar|tgz|gz|bz2|xz|zst)(\.\d{3})?$", re.IGNORECASE)
_UNREAD_PICTURE = re.compile(
    r"\.(hei[cf]|hif|avif|gif|jxl|jp2|j2k|jxr|p[bgpnf]m|tga|pcx|exr|hdr|psd|dcm"
    r"|raw|dng|cr[23]|nef|arw|raf|orf|rw2)$",
    re.IGNORECASE,
)
_VIDEO = re.compile(r"\.(mp4|m4v|mov|avi|mkv|webm|wmv|flv|mpe?g|ts|dav|h26[45])$", re.IGNORECASE)
_SURROGATES = re.compile("[\ud800-\udfff]")
"""Python lists the bytes of a file name that are not UTF-8 as these characters."""

_VOC_MASKS = re.compile(r"(^|/)Segmentation(Class|Object)\w*/")
_MASK_WORD = (
    r"(masks?|gt|gtfine|ground_?truths?|seg|segmentations?|labels?|ann|annot|annotations?"
    r"|掩码|掩膜|标签)"
)
_MASK_FOLDER = re.compile(rf"(?<![a-z]){_MASK_WORD}(?![a-z])", re.IGNORECASE)
_MASK_SUFFIX = re.compile(rf"[ ._-]{_MASK_WORD}$", re.IGNORECASE)
_PHOTO_FOLDER = re.compile(r"images?|imgs?|photos?|jpegimages", re.IGNORECASE)
_MIN_FLAT_FRACTION = 0.5
"""In a mask, at least this fraction of the pixels are the same as the next one in their row."""


@dataclass(frozen=True)
class Inventory:
    folder: Folder
    stamps: dict[str, str]
    """The files that may be data, each with a text that changes whenever the file does."""
    photos: list[str]
    findings: Findings
    """The files that cannot be data, and the problems among them."""


def take_inventory(folder: Folder, masks_are_photos: bool = False) -> Inventory:
    scan = folder.scan()
    findings = Findings()
    for path, cause in scan.unreadable.items():
        if _SYSTEM_FILE.search(path):
            findings.left_out[path] = "hidden"
        else:
            message = f"It cannot be opened, so all that it holds is left out: {cause}."
            findings.leave_out(path, "unreadable", message)
    for file in scan.stamps:
        if _SYSTEM_FILE.search(file):
            findings.left_out[file] = "hidden"
        elif _SURROGATES.search(file):
            raise UserError(f"The name of {file!a} in {folder} is not UTF-8. Rename it.")

    def remaining() -> dict[str, str]:
        return {file: stamp for file, stamp in scan.stamps.items() if file not in findings.left_out}

    findings.left_out |= dict.fromkeys(find_outputs(folder, remaining()), "output")
    for file in remaining():
        _leave_out_by_suffix(file, findings)
    if not masks_are_photos:
        findings.left_out |= dict.fromkeys(_find_masks(folder, remaining()), "mask")
    stamps = remaining()
    return Inventory(folder, stamps, [file for file in stamps if is_photo(file)], findings)


def is_video(file: str) -> bool:
    return bool(_VIDEO.search(file))


def why_not_a_photo(file: str) -> str | None:
    """Say what to do with an archive, a video or a picture that is not read. Otherwise None."""
    if is_video(file):
        return "It is a video. `coalray label` picks frames from it."
    findings = Findings()
    _leave_out_by_suffix(file, findings)
    return findings.problems[0].message if findings.problems else None


def stem(path: str) -> str:
    """Return a file's name without its folders and its extension."""
    name = path.rpartition("/")[2]
    return name.rpartition(".")[0] or name


def parent(path: str) -> str:
    """Return the folder of a file, which is empty at the top of the dataset."""
    return path.rpartition("/")[0]


def _leave_out_by_suffix(file: str, findings: Findings) -> None:
    archive, picture = _ARCHIVE.search(file), _UNREAD_PICTURE.search(file)
    if archive:
        message = f"It is a {archive[1].lower()} archive, which is not opened. Unpack it."
        findings.leave_out(file, "archive", message)
    elif picture:
        message = f"{picture[1].upper()} pictures are not read. Convert it to JPEG or PNG."
        findings.leave_out(file, "unread-format", message)
    elif is_video(file):
        findings.left_out[file] = "video"


def _find_masks(folder: Folder, files: Collection[str]) -> list[str]:
    """Find the pictures that are called masks, share their names with photos, and look like masks.

    Names are not enough: a face mask may be a class of object, and `seg1` a segment of a film,
    and every such folder may number its photos from 1.
    """
    pictures = [file for file in files if is_photo(file)]
    beside_labels = {(parent(file), stem(file)) for file in files if not is_photo(file)}
    masks = []
    suspects = defaultdict(list)
    photo_stems = set()
    for picture in pictures:
        called_a_mask = _MASK_SUFFIX.search(stem(picture)) or in_mask_folder(picture)
        if _VOC_MASKS.search(picture):
            masks.append(picture)
        elif called_a_mask and (parent(picture), stem(picture)) not in beside_labels:
            suspects[parent(picture)].append(picture)
        else:
            photo_stems.add(stem(picture))
    for in_one_folder in suspects.values():
        stems = [_MASK_SUFFIX.sub("", stem(picture)) for picture in in_one_folder]
        paired = [name for name in stems if name in photo_stems]
        if len(paired) > len(stems) / 2 and _could_be_a_mask(folder, in_one_folder[0]):
            masks += in_one_folder
    return masks


def _could_be_a_mask(folder: Folder, picture: str) -> bool:
    try:
        pixels = np.asarray(images.decode(images.read(folder, picture)))
    except (images.BadPhotoError, FileNotFoundError):
        return True
    same_as_next = (pixels[:, 1:] == pixels[:, :-1]).all(axis=2)
    return bool(same_as_next.sum() >= _MIN_FLAT_FRACTION * same_as_next.size)


def in_mask_folder(picture: str) -> bool:
    for folder in reversed(picture.split("/")[:-1]):
        if _MASK_FOLDER.search(folder):
            return True
        if _PHOTO_FOLDER.fullmatch(folder):
            return False
    return False
