"""Recognising the name of a split in a word, a folder or a file name."""

import re
from collections.abc import Iterable
from pathlib import PurePosixPath

from coalray.data.sample import Split

_FILLER = r"(?:set|data|dataset|images?|imgs?|photos|labels?|annotations?)"
_SPLIT_WORD = re.compile(
    rf"(?:{_FILLER}[ _-]?)?(train|val|test)(?:ing|id|idation)?(?:[ _-]?{_FILLER})?[ _-]?\d*"
)
_SPLIT_NAMES: dict[str, Split] = {"train": "train", "val": "val", "test": "test"}


def split_named(word: str) -> Split | None:
    """Return the split that a word such as `valid`, `images_train` or `test2017` stands for."""
    match = _SPLIT_WORD.fullmatch(word.strip().lower())
    return _SPLIT_NAMES[match[1]] if match else None


def split_in_path(path: str) -> Split | None:
    """Return the split of the innermost folder that names one: test for `train_data/test/a.jpg`."""
    folders = PurePosixPath(path).parts[:-1]
    return _first_split(reversed(folders))


def split_in_name(path: str) -> Split | None:
    """Return the split in a file's own name: val for `instances_val2017.json`."""
    words = re.split(r"[\W_]+", PurePosixPath(path).stem)
    return _first_split(words)


def _first_split(words: Iterable[str]) -> Split | None:
    for word in words:
        if split := split_named(word):
            return split
    return None
