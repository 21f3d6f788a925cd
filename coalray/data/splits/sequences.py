"""Reading from photos' paths which day, clip and frame of a film each one is.

Looks cannot tell: a moving belt changes wholly between two frames that show the same rod.
"""

import math
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from itertools import count, pairwise
from statistics import median
from typing import NamedTuple

from coalray.data.formats.inventory import is_video, parent, stem
from coalray.store.fingerprints import fingerprint

MAX_VERSIONS = 50
"""More photos of one name than this are not augmented copies. They only share a name."""
_GAP_FRACTION = 0.01
"""Two splits are kept apart by this fraction of their sequence's frames, and at least by one."""
_MAX_GAP = 25
_MOSTLY_DISTINCT = 0.9
_MAX_SECONDS_APART = 5
"""Times that are usually this close are those of frames. Others may be the starts of clips."""
_MIN_BARE_TIMES = 20
"""With no date and no separators, fewer different times than this are the numbers of clips."""
_NAMES_PER_RANDOM_PATTERN = 10
"""Text whose letters recur in more names than this, on average, is not random."""
_SECONDS_PER_DAY = 86_400
_MAX_NAME_BYTES = 100
_UNIX_TIMES = range(10**9, 4 * 10**9)

_MONTH, _DAY = "(?P<month>0[1-9]|1[0-2])", r"(?P<day>0[1-9]|[12]\d|3[01])"
_YEAR_FIRST = re.compile(rf"(?<!\d)(?P<year>20\d\d)(?P<mark>[-_./]?){_MONTH}(?P=mark){_DAY}")
_YEAR_LAST = re.compile(r"(?<!\d)(?P<day>\d\d)[-_.](?P<month>\d\d)[-_.](?P<year>20\d\d)(?!\d)")
_TIME = re.compile(
    r"(?<!\d)(?P<hour>[01]\d|2[0-3])(?P<mark>[-_.:h时]?)(?P<minute>[0-5]\d)((?P=mark)|[m分])"
    r"(?P<second>[0-5]\d)(?=(\d{3}|\d{6})?(?!\d))"
)
_RANDOM_TEXT = re.compile(
    r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"
    r"|(?<![0-9a-z])(?=\d*[a-f])[0-9a-f]{8,}(?![0-9a-z])"
)
_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}(-|__)")
_TIMED_FRAME = re.compile(r"(.*)_at_(\d+)h(\d\d)m(\d\d)s(\d{3})")
"""This reads what `frame_name` writes."""
_TAG_LETTERS, _TAG_LENGTH = "ghjkmnpqrstvwxyz", 8
_TAG = re.compile(rf"-([{_TAG_LETTERS}]{{{_TAG_LENGTH}}})$")
_MAX_TIMED_STEP = 3000
"""Frames that are more milliseconds apart show other objects, however few a film gave."""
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


def _plain(text: str) -> str:
    """Turn text into a part of a file's name that every labelling tool keeps as it is."""
    whole = re.sub(r"[^\w.-]+", "_", text)
    return whole.encode()[-_MAX_NAME_BYTES:].decode(errors="ignore").lstrip(".")


def clip_name(address: str, identity: str) -> str:
    """Name a video, or a folder of photos, in the same way however its path was given.

    `/film/2027-03-01/belt.mp4` becomes `2027-03-01_belt-kqzwhmtr`. The splits need the date, and
    the tag tells the clip from others of its name.
    """
    name = stem(address) if is_video(address) else address.rpartition("/")[2]
    dates = [date[0] for form in (_YEAR_LAST, _YEAR_FIRST) for date in form.finditer(address)]
    if dates and day_in(name) is None:
        name = f"{dates[-1]}_{name}"
    return f"{_plain(name)}-{clip_tag(identity)}"


def photo_name(address: str) -> str:
    """Name a photo after its folder, in the same way however its path was given."""
    folder, name = parent(address), _plain(stem(address))
    identity = fingerprint(folder)
    # A date in the folder's path must not hide the photo's own.
    prefix = clip_name(folder, identity) if day_in(name) is None else clip_tag(identity)
    return f"{prefix}_{name}"


def clip_tag(identity: str) -> str:
    """Spell a fingerprint's start in consonants, which are never read as a number or a word."""
    return "".join(_TAG_LETTERS[int(digit, 16)] for digit in identity[:_TAG_LENGTH])


def place_in_video(path: str) -> tuple[str, float] | None:
    """Return the tag of a frame's video and its seconds into it, if its name gives them."""
    timed = _TIMED_FRAME.fullmatch(original_name(path))
    if timed and (tagged := _TAG.search(timed[1])):
        return tagged[1], _milliseconds(timed) / 1000
    return None


def _milliseconds(timed: re.Match[str]) -> int:
    hour, minute, second, millisecond = map(int, timed.groups()[1:])
    return ((hour * 60 + minute) * 60 + second) * 1000 + millisecond


def frame_name(clip: str, seconds: float) -> str:
    """Name a frame by its clip and time, as in `belt-kqzwhmtr_at_00h01m23s450.jpg`.

    Its name is all that a frame keeps in every labelling tool.
    """
    whole_seconds, milliseconds = divmod(round(seconds * 1000), 1000)
    minutes, second = divmod(whole_seconds, 60)
    hour, minute = divmod(minutes, 60)
    return f"{clip}_at_{hour:02d}h{minute:02d}m{second:02d}s{milliseconds:03d}.jpg"


def original_name(path: str) -> str:
    """Return a photo's name without what tools add to the names of augmented copies."""
    return _AUGMENTED.sub("", stem(path)) or stem(path)


def original_paths(paths: Sequence[str]) -> list[str]:
    """Return the path of the photo that each one is a version of, which may be its own.

    A copy belongs to a photo in another folder if no other photo has that name.
    """
    names = [original_name(path) for path in paths]
    plain_photos = defaultdict(list)
    for path, name in zip(paths, names, strict=True):
        if stem(path) == name:
            plain_photos[name].append(path)
    originals = []
    for path, name in zip(paths, names, strict=True):
        folder = parent(plain_photos[name][0] if len(plain_photos[name]) == 1 else path)
        # Versions may differ in their extensions, so all are given the same one.
        originals.append(posixpath.join(folder, f"{name}.jpg"))
    versions = Counter(originals)
    return [
        original if versions[original] <= MAX_VERSIONS else path
        for path, original in zip(paths, originals, strict=True)
    ]


def day_in(path: str) -> int | None:
    """Return a number for the date in a path. Consecutive days of a month differ by one."""
    for text in stem(path), path:
        if date := _YEAR_FIRST.search(text) or _YEAR_LAST.search(text):
            return (int(date["year"]) * 12 + int(date["month"])) * 31 + int(date["day"])
    return None


def find_frames(paths: Sequence[str]) -> dict[int, Frame]:
    """Place the photos whose names differ only in numbers. Keys are positions in `paths`."""
    families = defaultdict(list)
    timed_clips: dict[Hashable, dict[int, int]] = defaultdict(dict)
    for name in _plain_names(original_paths(paths)):
        if timed := _TIMED_FRAME.fullmatch(name.text):
            # Each round of labelling has a folder of its own, so folders do not tell clips apart.
            tagged = _TAG.search(timed[1])
            clip = tagged[1] if tagged else (day_in(stem(paths[name.position])), timed[1])
            timed_clips[clip][name.position] = _milliseconds(timed)
        else:
            families[_pattern(name.text)].append(name)
    identifiers = count()
    frames: dict[int, Frame] = {}
    for times in timed_clips.values():
        clips = dict.fromkeys(times)
        frames |= _place_sequence(times, clips, identifiers, _MAX_TIMED_STEP)
    for pattern, names in families.items():
        if "0" in pattern and len(names) > 1:
            frames |= _place_family(names, identifiers)
    return frames


def _plain_names(paths: Sequence[str]) -> Iterator[_Name]:
    texts = [stem(path).casefold() for path in paths]
    # Label Studio's prefix may happen to be all digits, so it is judged by the whole set.
    prefixed = [text for text in texts if _UPLOAD_PREFIX.match(text) and not text[:8].isdigit()]
    are_uploads = len(prefixed) > len(texts) / 2
    # So is hexadecimal text, which may as well be a counter, as in `f0000123`, or a clip's name.
    hex_texts = [match[0] for text in texts for match in _RANDOM_TEXT.finditer(text)]
    are_random = len(hex_texts) < _NAMES_PER_RANDOM_PATTERN * len(set(map(_pattern, hex_texts)))
    for position, (path, text) in enumerate(zip(paths, texts, strict=True)):
        plain = text
        if are_uploads:
            plain = _UPLOAD_PREFIX.sub("", text)
        elif are_random:
            plain = _RANDOM_TEXT.sub("", text)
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
        own_numbers = {names[row].position: numbers[row] for row in rows}
        own_clips = {names[row].position: clips[row] for row in rows}
        frames |= _place_sequence(own_numbers, own_clips, identifiers)
    return frames


def _place_sequence(
    numbers: Mapping[int, int],
    clips: Mapping[int, Hashable],
    identifiers: Iterator[int],
    max_step: float = math.inf,
) -> dict[int, Frame]:
    """Place photos that share a counter, given each one's number and clip by its position."""
    order = sorted(numbers, key=numbers.__getitem__)
    distinct = sorted(set(numbers.values()))
    step = min(median([b - a for a, b in pairwise(distinct)] or [1]), max_step)
    gap = min(math.ceil(_GAP_FRACTION * len(distinct)), _MAX_GAP)
    sequence = next(identifiers)
    frame = Frame(sequence, sequence, sequence, distinct[0], step, gap)
    frames = {}
    for previous, position in pairwise([order[0], *order]):
        clip, run = frame.clip, frame.run
        if clips[position] != clips[previous]:
            clip = run = next(identifiers)
        elif numbers[position] - numbers[previous] > frame.reach:
            run = next(identifiers)
        frame = frames[position] = Frame(sequence, clip, run, numbers[position], step, gap)
    return frames


def _numbers_in(names: list[_Name]) -> tuple[list[list[int]], int | None]:
    """Return each number of the pattern as a column, and which column is a time in seconds."""
    times = _times_in(names)
    if not times:
        rows = [_numbers(name.text) for name in names]
        columns = [list(values) for values in zip(*rows, strict=True)]
        unix = [index for index, values in enumerate(columns) if values[0] in _UNIX_TIMES]
        return columns, unix[0] if unix else None
    rows = []
    for name, time in zip(names, times, strict=True):
        seconds = int(time["hour"]) * 3600 + int(time["minute"]) * 60 + int(time["second"])
        seconds += (name.day or 0) * _SECONDS_PER_DAY
        before, after = name.text[: time.start()], name.text[time.end() :]
        rows.append([*_numbers(before), seconds, *_numbers(after)])
    columns = [list(values) for values in zip(*rows, strict=False)]
    return columns, _numbers_before(times[0])


def _times_in(names: list[_Name]) -> list[re.Match[str]]:
    """Find a time of day that every name has in the same place.

    Of several the last is taken, because a date such as `230501` also reads as a time.
    """
    by_place = defaultdict(list)
    for name in names:
        for time in _TIME.finditer(name.text):
            by_place[_numbers_before(time)].append(time)
    places = [place for place, times in by_place.items() if len(times) == len(names)]
    if not places:
        return []
    times = by_place[max(places)]
    is_bare = names[0].day is None and not times[0]["mark"]
    return [] if is_bare and len({time[0] for time in times}) < _MIN_BARE_TIMES else times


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


def _numbers_before(match: re.Match[str]) -> int:
    return len(_numbers(match.string[: match.start()]))


def _pattern(text: str) -> str:
    return re.sub(r"\d+", "0", text)
