"""A dataset's files, what the label readers make of them, and what is wrong with them."""

import csv
import json
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import PurePosixPath
from typing import Any

from pydantic import BaseModel

from coalray.data.images import is_photo
from coalray.data.sample import Instance, Split
from coalray.errors import UserError
from coalray.store.folder import FileTooLargeError, Folder

MAX_LABEL_BYTES = 2**30

_FILLER = r"(?:set|data|dataset|images?|imgs?|photos|labels?|annotations?)"
_SPLIT_WORD = re.compile(
    rf"(?:{_FILLER}[ _-]?)?(train|val|test)(?:ing|id|idation)?(?:[ _-]?{_FILLER})?[ _-]?\d*"
)
_SPLIT_NAMES: dict[str, Split] = {"train": "train", "val": "val", "test": "test"}
_VOC_MASKS = re.compile(r"(^|/)Segmentation(Class|Object)\w*/")
_MALFORMED = ValueError, TypeError, LookupError, AttributeError, OverflowError
_OUTPUTS = [
    *(
        ("run.json", f"{stage}/")
        for stage in ("generators", "synthetic", "detectors", "scratch", "sweep", "pretrained")
    ),
    ("predictions.json", "annotated/"),
]


class Problem(BaseModel):
    file: str
    kind: str
    message: str


@dataclass
class Entry:
    """What one label file says of one photo, before it is held against the pixels."""

    photo: str
    label_file: str
    instances: list[Instance] = field(default_factory=list)
    size: tuple[float, float] | None = None
    """The photo's width and height, as the label file has them."""
    relative: bool = False
    """Coordinates are shares of the photo, not pixels."""
    split: Split | None = None
    category: str | None = None
    embedded: bool = False
    """The photo lies inside the label file."""
    faults: list[str] = field(default_factory=list)
    """Objects that could not be read. With any, the photo is left out."""

    @contextmanager
    def reading(self, what: str) -> Iterator[None]:
        """Around the parsing of one object: a malformed one becomes a fault."""
        try:
            yield
        except _MALFORMED as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
            self.faults.append(f"{what}: {cause}")


def class_name(value: object) -> str:
    """From JSON, where a null is no name and not the name `None`."""
    return "" if value is None else str(value)


def split_named(word: str) -> Split | None:
    match = _SPLIT_WORD.fullmatch(word.strip().lower())
    return _SPLIT_NAMES[match[1]] if match else None


def split_in_path(path: str) -> Split | None:
    """The innermost counts: `train_data/images/test` holds test photos."""
    return next(filter(None, map(split_named, PurePosixPath(path).parts[-2::-1])), None)


def split_in_name(path: str) -> Split | None:
    """For files such as `instances_val2017.json`."""
    words = re.split(r"[\W_]+", PurePosixPath(path).stem)
    return next(filter(None, map(split_named, words)), None)


def foreign_path(text: str) -> PurePosixPath:
    """A path from a label file, which may have been written on any system."""
    return PurePosixPath(text.strip().replace("\\", "/"))


def own_name(label_file: str) -> str:
    """The name of the photo that a label file is named after, with its folder as a hint."""
    return str(PurePosixPath(label_file).with_suffix(""))


def _key(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


class Listing:
    """Only listed files are ever opened, so a label file cannot reach outside the dataset."""

    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        self.files = [
            name
            for name in folder.files()
            if not any(part.startswith(".") or part == "__MACOSX" for part in name.split("/"))
        ]
        for name in self.files:
            if re.search("[\ud800-\udfff]", name):
                raise UserError(f"The name of {name!a} in {folder} is not UTF-8. Rename it.")
        # Runs and predictions kept inside the dataset hold pictures that are not the dataset's.
        outputs = tuple(
            name.removesuffix(mark) + inner
            for name in self.files
            for mark, inner in _OUTPUTS
            if name.endswith(f"/{mark}")
        )
        self.files = [name for name in self.files if not name.startswith(outputs)]
        self.photos = [n for n in self.files if is_photo(n) and not _VOC_MASKS.search(n)]
        self._photo_folders = {PurePosixPath(photo).parent.name for photo in self.photos} - {""}
        self.problems: list[Problem] = []
        self._by_stem, self._by_path = defaultdict(list), defaultdict(list)
        for photo in self.photos:
            self._by_stem[_key(PurePosixPath(photo).stem)].append(photo)
            self._by_path[_key(own_name(photo))].append(photo)

    def ending(self, *suffixes: str) -> list[str]:
        return [name for name in self.files if name.lower().endswith(suffixes)]

    def report(self, file: str, kind: str, message: str) -> None:
        if (problem := Problem(file=file, kind=kind, message=message)) not in self.problems[-1:]:
            self.problems.append(problem)

    @contextmanager
    def parsing(self, file: str) -> Iterator[None]:
        """Around the parsing of one file: a malformed one becomes a problem."""
        try:
            yield
        except UnicodeDecodeError:
            self.report(file, "unreadable-labels", "The text is not UTF-8. Save it as UTF-8.")
        except FileTooLargeError as error:
            self.report(file, "unreadable-labels", f"Cannot read it: {error}. Split it.")
        except (*_MALFORMED, SyntaxError, OSError, RecursionError, csv.Error) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
            self.report(file, "unreadable-labels", f"Cannot read it: {cause}. Export it again.")

    def read(self, file: str) -> bytes:
        return self.folder.read(file, MAX_LABEL_BYTES)

    def text(self, file: str) -> str:
        return self.read(file).decode("utf-8-sig")

    def json(self, file: str) -> Any:
        return json.loads(self.read(file))

    def namesakes(self, name: PurePosixPath) -> list[str]:
        """The photos with this name, else with its stem. The name may lack its extension."""
        alike = self._by_stem.get(_key(name.stem if is_photo(name.name) else name.name), [])
        return [p for p in alike if _key(PurePosixPath(p).name) == _key(name.name)] or alike

    def candidates(self, label_file: str, name: PurePosixPath) -> list[str]:
        """The namesakes that neither the label file's split nor the name's folder rules out."""
        split, folder = split_in_path(label_file), name.parent.name
        return [
            photo
            for photo in self.namesakes(name)
            if (not split or split_in_path(photo) in (split, None))
            and (folder not in self._photo_folders or folder in photo.split("/"))
        ]

    def photo_for(self, label_file: str, *names: str) -> str | None:
        """The photo that a label file means: of the first name that fits any, the nearest."""
        own = _key(own_name(label_file))
        for place in own, re.sub(r"(^|/)labels/", r"\1images/", own):
            if _key(names[0]) == own and len(beside := self._by_path.get(place, [])) == 1:
                return beside[0]  # without ranking its namesakes, of which every clip may have one
        for name in map(foreign_path, names):
            photos = self.candidates(label_file, name)
            nearness = {photo: nearness_of(label_file, name, photo) for photo in photos}
            best = max(nearness.values(), default=None)
            nearest = [photo for photo in photos if nearness[photo] == best]
            if len(nearest) == 1:
                return nearest[0]
            if nearest:
                message = f"It may mean {nearest[0]} or {nearest[1]}. Rename one of them."
                self.report(label_file, "ambiguous-photo", message)
                return None
        self.report(label_file, "missing-photo", f"There is no photo for {names[0]}.")
        return None

    def photos_for(self, label_file: str, names: list[str]) -> dict[str, str]:
        """By name, its photo. Of two that find the same one, the worse fit has lost its own."""
        found = [(name, photo) for name in names if (photo := self.photo_for(label_file, name))]
        found.sort(key=lambda p: nearness_of(label_file, foreign_path(p[0]), p[1]), reverse=True)
        owners: dict[str, str] = {}
        photos = {}
        for name, photo in found:
            if owners.setdefault(photo, spelt := _key(str(foreign_path(name)))) == spelt:
                photos[name] = photo
            else:
                self.report(label_file, "missing-photo", f"There is no photo for {name}.")
        return photos


def nearness_of(label_file: str, name: PurePosixPath, photo: str) -> tuple[int, ...]:
    """How well a photo fits the name that a label file gives it. Greater is better."""

    def shared(a: tuple[str, ...], b: tuple[str, ...]) -> int:
        return sum(1 for _ in takewhile(bool, map(str.__eq__, a, b)))

    here, there = PurePosixPath(label_file).parts[:-1], PurePosixPath(photo).parts[:-1]
    return (
        shared(name.parts[:-1][::-1], there[::-1]),
        here == there,
        shared(here, there) + shared(here[::-1], there[::-1]),
        split_in_path(photo) == split_in_name(label_file),
        PurePosixPath(photo).stem in (name.stem, name.name),
    )
