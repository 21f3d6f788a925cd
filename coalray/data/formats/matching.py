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
from urllib.parse import unquote

from coalray.data.formats.split_names import split_in_name, split_in_path, split_named
from coalray.data.images import is_photo

_LABEL_STUDIO_PREFIX = re.compile(r"^(\d+-)??(?!20\d\d[01]\d[0-3]\d)[0-9a-f]{8}(-|__)")
"""Label Studio puts eight hex digits before the name of an upload. A date is not such a prefix."""
_FEW_NAMESAKES = 8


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
        self._folder_names: set[str] = set()
        self._by_stem: dict[str, list[str]] = defaultdict(list)
        self._by_path: dict[str, list[str]] = defaultdict(list)
        self._by_stem_and_folder: dict[tuple[str, str], list[str]] = defaultdict(list)
        for photo in photos:
            path = photo.rpartition(".")[0]
            *folders, stem = path.split("/")
            stem = _normalised(stem)
            self._folder_names.update(folders[-1:])
            self._by_stem[stem].append(photo)
            self._by_path[_normalised(path)].append(photo)
            for folder in set(folders):
                self._by_stem_and_folder[stem, folder].append(photo)
        self._stem_by_upload_name = {_as_uploaded(stem): stem for stem in self._by_stem}

    def has_photo(self, name: str) -> bool:
        """Tell whether a photo in any folder has this name, which may lack its extension."""
        return self._known_stem(name) is not None

    def candidates(self, label_file: str, name: PurePosixPath) -> list[str]:
        """Return the photos of this name that fit the label file's split and the name's folder.

        Photos with the whole name are preferred to those with only the same stem.
        """
        stem = self._known_stem(name.name)
        if stem is None:
            return []
        photos = self._nearby_namesakes(stem, {*name.parts[:-1], *label_file.split("/")[:-1]})
        wanted = f"/{_normalised(name.name)}"
        photos = [p for p in photos if _normalised(f"/{p}").endswith(wanted)] or photos
        if split := split_in_path(label_file):
            photos = [photo for photo in photos if split_in_path(photo) in (split, None)]
        folder = name.parent.name
        if folder in self._folder_names:
            photos = [photo for photo in photos if folder in photo.split("/")]
        return photos

    def _known_stem(self, name: str) -> str | None:
        """Return the stem of the photos that a name means, as it is or as Label Studio wrote it."""
        stem = _normalised(name.rpartition(".")[0] if is_photo(name) else name)
        if stem in self._by_stem:
            return stem
        decoded = parse_foreign_path(unquote(stem)).name
        for original in decoded, _LABEL_STUDIO_PREFIX.sub("", decoded):
            if _normalised(original) in self._by_stem:
                return _normalised(original)
            if original in self._stem_by_upload_name:
                return self._stem_by_upload_name[original]
        return None

    def _nearby_namesakes(self, stem: str, folders: set[str]) -> list[str]:
        """Return the photos with this stem. Of many, keep those that share a rare folder name.

        Every video clip may have a frame of this name, and scoring them all for every label would
        take quadratic time.
        """
        namesakes = self._by_stem[stem]
        if len(namesakes) <= _FEW_NAMESAKES:
            return namesakes
        nearby: set[str] = set()
        for folder in folders:
            photos = self._by_stem_and_folder.get((stem, folder), [])
            if len(photos) <= len(namesakes) / 2 and not split_named(folder):
                nearby.update(photos)
        return sorted(nearby) or namesakes

    def photo_for(self, label_file: str, *names: str) -> str | None:
        """Return the best match for the first name that has any, or report why there is none."""
        if photo := self._photo_in_usual_place(label_file, names[0]):
            return photo
        for name in map(parse_foreign_path, names):
            photos = self.candidates(label_file, name)
            if not photos:
                continue
            if len(photos) == 1:
                return photos[0]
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
    if "/data/local-files/?d=" in text:  # This is how Label Studio refers to a file on its disk.
        text = unquote(text.partition("?d=")[2])
    elif "://" in text:
        text = unquote(text.partition("?")[0])
    return PurePosixPath(text.strip().replace("\\", "/"))


def without_suffix(path: str) -> str:
    """Remove the extension. For a label file, this leaves the name under which to find a photo."""
    return str(PurePosixPath(path).with_suffix(""))


def _normalised(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def _as_uploaded(stem: str) -> str:
    """Spell a name as Label Studio stores it: with underscores for spaces, and no punctuation."""
    return re.sub(r"[^-\w.]", "", unquote(stem).replace(" ", "_"))


def _common_prefix_length(a: Sequence[str], b: Sequence[str]) -> int:
    length = 0
    for ours, theirs in zip(a, b, strict=False):
        if ours != theirs:
            break
        length += 1
    return length


def _common_suffix_length(a: Sequence[str], b: Sequence[str]) -> int:
    return _common_prefix_length(a[::-1], b[::-1])
