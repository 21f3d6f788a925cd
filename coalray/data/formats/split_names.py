"""Recognising the name of a split in a word, a folder or a file name."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from coalray.data.sample import Split

_SPLIT_NAMES: dict[Split, str] = {
    "train": "train(?:ing)?|trn|训练|訓練|обучение",
    "val": "val(?:id|idation|idate|idating)?|eval(?:uation|uate)?|dev|验证|驗證|评估|валидация",
    "test": "test(?:ing)?|tst|hold[ _-]?out|held[ _-]?out|测试|測試|тест",
}
_FILLER = (
    "(?:sets?|data|dataset|images?|imgs?|photos|labels?|annotations?|list|files|split"
    "|[集組组]|数据集?|數據集?|資料集?|样本集?|樣本集?|图片|图像)"
)
_ANY_NAME = "|".join(f"(?P<{split}>{names})" for split, names in _SPLIT_NAMES.items())
_SPLIT_WORD = rf"(?:{_FILLER}[ _-]?)?(?:{_ANY_NAME})(?:[ _-]?{_FILLER})?"
_WHOLE_NAME = re.compile(rf"{_SPLIT_WORD}[ _-]?\d*", re.IGNORECASE)
_DEVICE = re.compile(r"dev[ _-]?\d{1,3}", re.IGNORECASE)
"""Such a name is that of a numbered device, and not of a development split."""
_WORD_START = r"(?:(?<![A-Za-zЀ-ӿ])|(?<=[a-z])(?=[A-Z]))"
_WORD_END = r"(?:(?![A-Za-zЀ-ӿ])|(?<=[a-z])(?=[A-Z]))"
_WITHIN_NAME = re.compile(rf"{_WORD_START}(?i:{_SPLIT_WORD}){_WORD_END}")


class Mention(NamedTuple):
    """A split that a longer name mentions, as `belt_train` does."""

    split: Split
    name: str
    rest: str
    """The name without the split."""


@lru_cache(maxsize=4096)
def split_named(word: str) -> Split | None:
    """Return the split that a word such as `valid`, `images_train` or `测试集` stands for."""
    match = _WHOLE_NAME.fullmatch(word.strip())
    return _split_of(match) if match and not _DEVICE.fullmatch(match[0]) else None


def split_in_path(path: str) -> Split | None:
    """Return the split of the innermost folder that names one: test for `train_data/test/a.jpg`."""
    for folder in reversed(path.split("/")[:-1]):
        if split := split_named(folder):
            return split
    return None


def split_in_name(path: str) -> Split | None:
    """Return the split in a file's own name: val for `instances_val2017.json`."""
    mention = _mention(path.rpartition("/")[2])
    return mention.split if mention else None


def names_several_splits(name: str) -> bool:
    """Tell whether a name such as `train_val` is that of a union of splits."""
    return len({_split_of(match) for match in _WITHIN_NAME.finditer(name)}) > 1


def mentioned_splits(paths: Iterable[str]) -> dict[str, Mention]:
    """Find the splits in longer names, such as `belt_train/` or `test_001.jpg`.

    One such name alone may be a word like any other, as in `test_tube/`. So it counts only if two
    names differ in nothing but their numbers and their splits, of which one is train.
    """
    by_pattern: dict[str, dict[str, Mention]] = defaultdict(dict)
    for path in paths:
        for name in path.rpartition(".")[0].split("/"):
            if mention := _mention(name):
                by_pattern[re.sub(r"[\W\d_]", "", mention.rest).casefold()][path] = mention
    found: dict[str, Mention] = {}
    for mentions in by_pattern.values():
        splits = {mention.split for mention in mentions.values()}
        if "train" in splits and len(splits) > 1:
            found |= mentions
    return found


def _mention(name: str) -> Mention | None:
    match = _WITHIN_NAME.search(name)
    if not match:
        return None
    rest = name[: match.start()] + name[match.end() :]
    return Mention(_split_of(match), name, rest.strip(" _-."))


def _split_of(match: re.Match[str]) -> Split:
    return next(split for split in _SPLIT_NAMES if match[split])
