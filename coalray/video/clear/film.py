"""Opening what `--clear` names, as clips: each video is one, and a folder's photos are another."""

import io
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from coalray.data import images
from coalray.data.formats.inventory import take_inventory
from coalray.data.formats.problems import by_reason
from coalray.data.photo import pixel_fingerprint
from coalray.data.sample import Split
from coalray.errors import UserError
from coalray.inference.predict import Track
from coalray.store.address import open_folder
from coalray.store.fingerprints import checksum, fingerprint
from coalray.store.folder import Folder, StorageError
from coalray.video.clear.files import open_file
from coalray.video.sources.frames import Gap, upright
from coalray.video.sources.recording import DecodedFrame, Length, VideoFile, natural_order

_VALIDATION_STRETCHES = (0.2, 0.3), (0.7, 0.8)
"""As fractions of a clip's frames. Stored models were trained around these, so they are fixed."""
_GAP = 0.02
"""This much of a clip on either side of a validation stretch is in no split."""
_FINGERPRINTED_BYTES = 2**20
_FINGERPRINTED_PHOTOS = 16


def split_of(number: int, frames: int) -> Split | None:
    """Return the split of a frame of a clip that has so many."""
    position = (number + 0.5) / frames
    for start, end in _VALIDATION_STRETCHES:
        if start <= position < end:
            return "val"
        if start - _GAP <= position < end + _GAP:
            return None
    return "train"


class ClipFrame(NamedTuple):
    number: int
    time: float | None
    """The seconds into its clip. It is None for a photo that has no clock."""
    picture: Image.Image
    file: str
    """The address of the video or the photo."""
    encoded: bytes | None = None
    """A photo's own bytes."""


@dataclass
class Video:
    folder: Folder
    name: str
    faults: list[str] = field(default_factory=list)
    """A sentence for each part that the last reading had to skip."""

    def __str__(self) -> str:
        return str(self.folder / self.name)

    @cached_property
    def identity(self) -> str:
        """A fingerprint of its size, start and end, which tell it apart without reading it all."""
        with open_file(self.folder, self.name) as file:
            start, size = file.read(_FINGERPRINTED_BYTES), file.seek(0, io.SEEK_END)
            file.seek(max(0, size - _FINGERPRINTED_BYTES))
            return fingerprint(size, checksum(start), checksum(file.read(_FINGERPRINTED_BYTES)))

    @cached_property
    def length(self) -> Length:
        return self._file.length()

    def fingerprint_of(self, frame: ClipFrame) -> str:
        """Name a frame by its place, since another machine's FFmpeg may give it other pixels."""
        return fingerprint(self.identity, frame.number)

    def fingerprints(self) -> list[str | None]:
        return [fingerprint(self.identity, number) for number in range(self.length.frames)]

    def frames(self, numbers: Collection[int], track: Track[int] = iter) -> Iterator[ClipFrame]:
        self.faults = []
        decoded = self._noting_gaps()
        for number, item in zip_longest(track(range(self.length.frames)), decoded):
            if item and number in numbers:
                yield ClipFrame(number, item.time, upright(item.frame), str(self))

    def why_unreadable(self) -> str | None:
        """Say why no frame can be decoded, if none can. This reads only as far as the first."""
        try:
            next(item for item in self._file if isinstance(item, DecodedFrame))
        except StorageError:
            raise  # The video itself may be whole.
        except UserError as error:
            return str(error)
        return None

    def _noting_gaps(self) -> Iterator[DecodedFrame]:
        """Read as far as possible, since a recording often ends with the camera's power."""
        for item in self._file:
            if not isinstance(item, Gap):
                yield item
            elif item.cause == "damaged":
                self.faults.append(f"{self} has a damaged frame at {item.time:.1f} s.")
            else:
                self.faults.append(f"{self} is read only up to {item.time:.1f} s: {item.detail}.")
                return

    @property
    def _file(self) -> VideoFile:
        return VideoFile(str(self), partial(open_file, self.folder, self.name))


@dataclass
class Photos:
    folder: Folder
    names: list[str]
    fps: float | None
    """Their rate, if they are consecutive frames."""
    faults: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        return str(self.folder)

    @cached_property
    def identity(self) -> str:
        """A fingerprint of all their names, and of the bytes of some."""
        spread = self.names[:: max(1, len(self.names) // _FINGERPRINTED_PHOTOS)]
        return fingerprint(self.names, [checksum(self.folder.read(name)) for name in spread])

    @property
    def length(self) -> Length:
        return Length(len(self.names), len(self.names) / self.fps if self.fps else 0)

    def fingerprint_of(self, frame: ClipFrame) -> str:
        return pixel_fingerprint(frame.picture)

    def fingerprints(self) -> list[str | None]:
        """List each photo's fingerprint, or None where it cannot be read."""
        numbers = range(len(self.names))
        found = {frame.number: self.fingerprint_of(frame) for frame in self.frames(numbers)}
        return [found.get(number) for number in numbers]

    def frames(self, numbers: Collection[int], track: Track[int] = iter) -> Iterator[ClipFrame]:
        self.faults = []
        for number in track(sorted(numbers)):
            file = str(self.folder / self.names[number])
            try:
                data = images.read(self.folder, self.names[number])
                picture = images.decode(data)
            except (images.BadPhotoError, FileNotFoundError) as error:
                self.faults.append(f"{file} is left out: {error}.")
                continue
            yield ClipFrame(number, number / self.fps if self.fps else None, picture, file, data)


Clip = Video | Photos


class Film(NamedTuple):
    address: str
    clips: Sequence[Clip]
    left_out: Sequence[str] = ()
    """A sentence for each unreadable video in its folder, and for each kind of unused file."""

    @property
    def identity(self) -> str:
        return fingerprint([clip.identity for clip in self.clips])

    def omissions(self) -> list[str]:
        """Say what was left out, once the clips have been read."""
        faults = [fault for clip in self.clips for fault in clip.faults]
        if len(faults) > 1:
            faults = [f"{faults[0]} {len(faults) - 1} more parts of {self.address} are damaged."]
        return [*self.left_out, *faults]


def open_films(addresses: Iterable[str], fps: float | None = None) -> list[Film]:
    """Find the clips at each address. A clip that is given twice, under any name, counts once."""
    films, known = [], set()
    for address in addresses:
        film, clips = _open_film(address, fps), []
        for clip in film.clips:
            if clip.identity not in known:
                known.add(clip.identity)
                clips.append(clip)
        if clips:
            films.append(film._replace(clips=clips))
    return films


def _open_film(address: str, fps: float | None) -> Film:
    if not address:
        raise UserError("--clear is empty. Give it a video, or a folder of videos or photos.")
    folder = open_folder(address)
    inventory = take_inventory(folder)
    left_out = inventory.findings.left_out
    if not (inventory.stamps or left_out):
        return Film(str(folder), [_open_one_file(address, fps)])

    videos = sorted((file for file in left_out if left_out[file] == "video"), key=natural_order)
    clips: list[Clip] = []
    unreadable = []
    for video in (Video(folder, name) for name in videos):
        if why := video.why_unreadable():
            unreadable.append(why)
        else:
            clips.append(video)
    if inventory.photos:
        clips.append(Photos(folder, sorted(inventory.photos, key=natural_order), fps))
    if not clips:
        nothing = f"There is no video or photo in {folder}. Check the path."
        raise UserError(unreadable[0] if unreadable else nothing)
    used = {*videos, *inventory.photos}
    reasons = dict.fromkeys(inventory.stamps, "not-a-photo") | left_out
    unused = by_reason({file: reason for file, reason in reasons.items() if file not in used})
    omissions = [f"{why} It is left out." for why in unreadable]
    omissions += [f"In {folder}, left out {group}." for group in unused]
    return Film(str(folder), clips, omissions)


def _open_one_file(address: str, fps: float | None) -> Clip:
    path = address if "://" in address else Path(address).as_posix()
    parent, slash, name = path.rpartition("/")
    is_bucket = parent == "s3:/"
    if is_bucket or not name or not open_folder(parent + slash).has(name):
        raise UserError(f"There is no video or photo at {address}. Check the path.")
    folder = open_folder(parent + slash)
    return Photos(folder, [name], fps) if images.is_photo(name) else Video(folder, name)
