"""Finding the photo that a label file refers to.

Label files often hold paths from another machine, or a name with no folder or extension, and
several folders may have a photo of that name.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

from coalray.data.formats.split_names import split_in_name, split_in_path
from coalray.data.images import is_photo


class MatchScore(NamedTuple):
    """How well a photo fits a name in a label file. Greater is better, and earlier fields win."""

    folders_in_common_with_name: int
    beside_label_file: bool
    folders_in_common_with_label_file: int
    same_split: bool
    same_case: bool


class PhotoMatcher:
    """Looks up a dataset's photos by name. `report` takes a problem's file, kind and message."""

    def __init__(self, photos: Sequence[str], report: Callable[[str, str, str], None]) -> None:
        self._report = report
        self._folder_names = {PurePosixPath(photo).parent.name for photo in photos} - {""}
        self._by_stem: dict[str, list[str]] = defaultdict(list)
        self._by_path: dict[str, list[str]] = defaultdict(list)
        for photo in photos:
            self._by_stem[_normalised(PurePosixPath(photo).stem)].append(photo)
            self._by_path[_normalised(without_suffix(photo))].append(photo)

    def photos_named(self, name: PurePosixPath) -> list[str]:
        """Return the photos in any folder that have this file name, or else the same stem.

        The name may lack its extension.
        """
        stem = name.stem if is_photo(name.name) else name.name
        same_stem = self._by_stem.get(_normalised(stem), [])
        wanted = _normalised(name.name)
        same_name = [p for p in same_stem if _normalised(PurePosixPath(p).name) == wanted]
        return same_name or same_stem

    def candidates(self, label_file: str, name: PurePosixPath) -> list[str]:
        """Return the photos of this name that fit the label file's split and the name's folder."""
        photos = self.photos_named(name)
        if split := split_in_path(label_file):
            photos = [photo for photo in photos if split_in_path(photo) in (split, None)]
        folder = name.parent.name
        if folder in self._folder_names:
            photos = [photo for photo in photos if folder in photo.split("/")]
        return photos

    def photo_for(self, label_file: str, *names: str) -> str | None:
        """Return the best match for the first name that has any, or report why there is none."""
        if photo := self._photo_in_usual_place(label_file, names[0]):
            return photo
        for name in map(parse_foreign_path, names):
            photos = self.candidates(label_file, name)
            if not photos:
                continue
            scores = {photo: match_score(label_file, name, photo) for photo in photos}
            best_score = max(scores.values())
            best = [photo for photo in photos if scores[photo] == best_score]
            if len(best) == 1:
                return best[0]
            message = f"It may mean {best[0]} or {best[1]}. Rename one of them."
            self._report(label_file, "ambiguous-photo", message)
            return None
        self._report(label_file, "missing-photo", f"There is no photo for {names[0]}.")
        return None

    def photos_for(self, label_file: str, names: Sequence[str]) -> dict[str, str]:
        """Map each name in a file that labels many photos to its photo.

        When two different names lead to one photo, the better match keeps it, and the other
        name's photo is reported as missing.
        """
        matches = []
        for name in names:
            if photo := self.photo_for(label_file, name):
                score = match_score(label_file, parse_foreign_path(name), photo)
                matches.append((score, name, photo))
        matches.sort(key=lambda match: match[0], reverse=True)

        owners: dict[str, str] = {}
        photos = {}
        for _, name, photo in matches:
            normalised = _normalised(str(parse_foreign_path(name)))
            owner = owners.setdefault(photo, normalised)
            if owner == normalised:
                photos[name] = photo
            else:
                self._report(label_file, "missing-photo", f"There is no photo for {name}.")
        return photos

    def _photo_in_usual_place(self, label_file: str, name: str) -> str | None:
        """Look beside a label file that is named after its photo, then in YOLO's `images/`.

        This saves scoring every photo of that name, of which each video clip may have one.
        """
        path = _normalised(without_suffix(label_file))
        if _normalised(name) != path:
            return None
        for place in path, re.sub(r"(^|/)labels/", r"\1images/", path):
            photos = self._by_path.get(place, [])
            if len(photos) == 1:
                return photos[0]
        return None


def match_score(label_file: str, name: PurePosixPath, photo: str) -> MatchScore:
    name_folders = name.parts[:-1]
    label_folders = PurePosixPath(label_file).parts[:-1]
    photo_folders = PurePosixPath(photo).parts[:-1]
    outer = _common_prefix_length(label_folders, photo_folders)
    inner = _common_suffix_length(label_folders, photo_folders)
    return MatchScore(
        folders_in_common_with_name=_common_suffix_length(name_folders, photo_folders),
        beside_label_file=label_folders == photo_folders,
        folders_in_common_with_label_file=outer + inner,
        same_split=split_in_path(photo) == split_in_name(label_file),
        same_case=PurePosixPath(photo).stem in (name.stem, name.name),
    )


def parse_foreign_path(text: str) -> PurePosixPath:
    """Parse a path from a label file, which may have been written on any operating system."""
    return PurePosixPath(text.strip().replace("\\", "/"))


def without_suffix(path: str) -> str:
    """Remove the extension. For a label file, this leaves the name under which to find a photo."""
    return str(PurePosixPath(path).with_suffix(""))


def _normalised(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def _common_prefix_length(a: Sequence[str], b: Sequence[str]) -> int:
    length = 0
    for ours, theirs in zip(a, b, strict=False):
        if ours != theirs:
            break
        length += 1
    return length


def _common_suffix_length(a: Sequence[str], b: Sequence[str]) -> int:
    return _common_prefix_length(a[::-1], b[::-1])
