"""Reading from photos' paths which day, clip and frame of a film each one is.

Looks cannot tell: a moving belt changes wholly between two frames that show the same rod.
"""

import math
import re
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from itertools import count, pairwise
from statistics import median
from typing import NamedTuple

from coalray.data.formats.inventory import parent, stem

_GAP_FRACTION = 0.01
"""Two splits are kept apart by this fraction of their sequence's frames, and at least by one."""
_MAX_GAP = 25
_MOSTLY_DISTINCT = 0.9
_MAX_SECONDS_APART = 5
"""Times that are usually this close are those of frames. Others may be the starts of clips."""
_SECONDS_PER_DAY = 86_400
_UNIX_TIMES = range(10**9, 4 * 10**9)

_MONTH, _DAY = "(?P<month>0[1-9]|1[0-2])", r"(?P<day>0[1-9]|[12]\d|3[01])"
_YEAR_FIRST = re.compile(rf"(?<!\d)(?P<year>20\d\d)(?P<mark>[-_./]?){_MONTH}(?P=mark){_DAY}")
_YEAR_LAST = re.compile(r"(?<!\d)(?P<day>\d\d)[-_.](?P<month>\d\d)[-_.](?P<year>20\d\d)(?!\d)")
_TIME = re.compile(r"(?<!\d)([01]\d|2[0-3])([-_.:]?)([0-5]\d)\2([0-5]\d)(?=(\d{3}|\d{6})?(?!\d))")
_RANDOM_TEXT = re.compile(
    r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"
    r"|(?<![0-9a-z])(?=\d*[a-f])[0-9a-f]{8,}(?![0-9a-z])"
)
_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}(-|__)")
_AUGMENTED = re.compile(
    r"(_(jpe?g|png|bmp|tiff?|webp))?\.rf\.[0-9a-z]+$"
    r"|([ _-]+(aug(mented)?|[hv]?flip(ped)?(_?(h|v|lr|ud))?|mirror(ed)?|rot(ated?)?|blur(red)?"
    r"|noise|noisy|bright(ness)?|copy|副本)([ _-]?\d+)?)+$"
    r"|^aug(mented)?[_-]",
    re.IGNORECASE,
)
"""Roboflow exports the versions of a photo as NAME_jpg.rf.HASH.jpg, and scripts add a word."""


class Frame(NamedTuple):
    """A numbered photo's place among the others."""

    sequence: int
    """Photos of one sequence share a counter, which may run on through several clips."""
    clip: int
    run: int
    """A run is a part of a clip in which every frame has a neighbour."""
    number: int
    step: float
    """The usual difference between the numbers of consecutive frames."""
    gap: int
    """Frames at most this many steps apart are neighbours, and may not be in different splits."""

    @property
    def reach(self) -> float:
        # The half step allows for times that are a little uneven.
        return (self.gap + 0.5) * self.step


class _Name(NamedTuple):
    position: int
    """The photo's position in the list of paths."""
    folder: str
    day: int | None
    text: str
    """The name with no date, extension or random text."""


def original_name(path: str) -> str:
    """Return a photo's name without what tools add to the names of augmented copies."""
    return _AUGMENTED.sub("", stem(path)) or stem(path)


def day_in(path: str) -> int | None:
    """Return a number for the date in a path. Consecutive days of a month differ by one."""
    for text in stem(path), path:
        if date := _YEAR_FIRST.search(text) or _YEAR_LAST.search(text):
            return (int(date["year"]) * 12 + int(date["month"])) * 31 + int(date["day"])
    return None


def find_frames(paths: Sequence[str]) -> dict[int, Frame]:
    """Place the photos whose names differ only in numbers. Keys are positions in `paths`."""
    families = defaultdict(list)
    for name in _plain_names(paths):
        families[re.sub(r"\d+", "0", name.text)].append(name)
    identifiers = count()
    frames: dict[int, Frame] = {}
    for pattern, names in families.items():
        if "0" in pattern and len(names) > 1:
            frames |= _place_family(names, identifiers)
    return frames


def _plain_names(paths: Sequence[str]) -> Iterator[_Name]:
    texts = [original_name(path).casefold() for path in paths]
    # Label Studio's prefix may happen to be all digits, so it is judged by the whole set.
    prefixed = [text for text in texts if _UPLOAD_PREFIX.match(text) and not text[:8].isdigit()]
    are_uploads = len(prefixed) > len(texts) / 2
    for position, (path, text) in enumerate(zip(paths, texts, strict=True)):
        plain = _RANDOM_TEXT.sub("", text)
        if are_uploads:
            plain = _UPLOAD_PREFIX.sub("", text)
        plain = _YEAR_LAST.sub("@", _YEAR_FIRST.sub("@", plain))
        yield _Name(position, parent(path), day_in(path), plain)


def _place_family(names: list[_Name], identifiers: Iterator[int]) -> dict[int, Frame]:
    """Place names of one pattern. One of their numbers counts frames, and the rest name clips."""
    columns, time_column = _numbers_in(names)
    counter = _counter_column(columns, time_column)
    numbers = columns[counter]
    # A number that is different in most names, as a second counter is, cannot name a clip.
    clip_columns = [values for values in columns[:counter] if len(set(values)) <= len(names) / 2]
    order = sorted(range(len(names)), key=numbers.__getitem__)
    with_folders = not _is_one_film_in_folders(names, order)
    clips = [
        (name.folder if with_folders else "", name.day, *(values[row] for values in clip_columns))
        for row, name in enumerate(names)
    ]
    counter_runs_on = not _interleave([clips[row] for row in order])
    sequences = defaultdict(list)
    for row in order:
        sequences[None if counter_runs_on else clips[row]].append(row)

    frames: dict[int, Frame] = {}
    for rows in sequences.values():
        distinct = sorted({numbers[row] for row in rows})
        step = median([b - a for a, b in pairwise(distinct)] or [1])
        gap = min(math.ceil(_GAP_FRACTION * len(distinct)), _MAX_GAP)
        sequence = next(identifiers)
        frame = Frame(sequence, sequence, sequence, distinct[0], step, gap)
        for previous, row in pairwise([rows[0], *rows]):
            clip, run = frame.clip, frame.run
            if clips[row] != clips[previous]:
                clip = run = next(identifiers)
            elif numbers[row] - numbers[previous] > frame.reach:
                run = next(identifiers)
            frame = Frame(sequence, clip, run, numbers[row], step, gap)
            frames[names[row].position] = frame
    return frames


def _numbers_in(names: list[_Name]) -> tuple[list[list[int]], int | None]:
    """Return each number of the pattern as a column, and which column is a time in seconds."""
    times = [time for name in names if (time := _TIME.search(name.text))]
    # Six digits are a time only if they are one in every name.
    if len(times) < len(names) or len({_count_numbers(t.string[: t.start()]) for t in times}) > 1:
        rows = [_numbers(name.text) for name in names]
        columns = [list(values) for values in zip(*rows, strict=True)]
        unix = [index for index, values in enumerate(columns) if values[0] in _UNIX_TIMES]
        return columns, unix[0] if unix else None
    rows = []
    for name, time in zip(names, times, strict=True):
        seconds = int(time[1]) * 3600 + int(time[3]) * 60 + int(time[4])
        seconds += (name.day or 0) * _SECONDS_PER_DAY
        before, after = name.text[: time.start()], name.text[time.end() :]
        rows.append([*_numbers(before), seconds, *_numbers(after)])
    columns = [list(values) for values in zip(*rows, strict=False)]
    return columns, _count_numbers(names[0].text[: times[0].start()])


def _counter_column(columns: list[list[int]], time_column: int | None) -> int:
    if time_column is not None:
        times = sorted(set(columns[time_column]))
        steps = [b - a for a, b in pairwise(times)]
        if steps and median(steps) <= _MAX_SECONDS_APART:
            return time_column  # Any number after it is a fraction of a second.
    return max(range(len(columns)), key=lambda index: len(set(columns[index])))


def _is_one_film_in_folders(names: list[_Name], order: list[int]) -> bool:
    """Tell whether frames were sorted into folders, as by class, after they were filmed."""
    files = {(name.folder, name.day, name.text) for name in names}
    distinct = {(name.day, name.text) for name in names}
    names_are_unique = len(distinct) >= _MOSTLY_DISTINCT * len(files)
    return names_are_unique and _interleave([names[row].folder for row in order])


def _interleave(keys: Sequence[Hashable]) -> bool:
    changes = sum(a != b for a, b in pairwise(keys))
    return changes >= len(set(keys))


def _numbers(text: str) -> list[int]:
    return [int(digits) for digits in re.findall(r"\d+", text)]


def _count_numbers(text: str) -> int:
    return len(_numbers(text))
