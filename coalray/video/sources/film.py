"""Finding the videos and photos at an address, and reading their frames one at a time.

Each video is a clip, and a folder's photos together are another. What cannot be read is noted and
passed over, so that one damaged file does not cost the others.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import islice, zip_longest
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from coalray.data import images
from coalray.data.formats.inventory import is_video, stem, why_not_a_photo
from coalray.data.formats.problems import Findings, by_reason
from coalray.data.splits.sequences import clip_name, frame_name, photo_name
from coalray.errors import UserError
from coalray.inference.predict import ShowProgress, take_photo_inventory, why_no_photos
from coalray.store.address import open_folder
from coalray.store.fingerprints import checksum, fingerprint
from coalray.store.folder import Folder, StorageError
from coalray.video.sources.files import open_file
from coalray.video.sources.frames import upright
from coalray.video.sources.recording import DecodedFrame, Length, VideoFile, natural_order

_FINGERPRINTED_PHOTOS = 16
_CLOCK_TOLERANCE = 1e-4
"""A frame's time is a sum of floats, and may fall short of a round number by this many seconds."""


class Origin(NamedTuple):
    """Where in a film a frame is."""

    file: str
    """The path of its video or photo within the film's folder."""
    number: int
    """Its place in its clip."""
    time: float | None
    """The seconds into its clip. It is None for a photo that has no clock."""


class ClipFrame(NamedTuple):
    file: str
    number: int
    time: float | None
    picture: Image.Image
    encoded: bytes | None = None
    """A photo's own bytes."""

    @property
    def origin(self) -> Origin:
        return Origin(self.file, self.number, self.time)


@dataclass
class Video:
    folder: Folder
    name: str
    faults: dict[str, str] = field(default_factory=dict)
    """A sentence for each kind of damage that reading it has met."""

    def __str__(self) -> str:
        return str(self.folder / self.name)

    @cached_property
    def identity(self) -> str:
        return self._file.identity()

    @cached_property
    def length(self) -> Length:
        return self._file.length()

    def frames(
        self,
        numbers: Collection[int],
        track: ShowProgress[int] = iter,
        size: images.Size | None = None,
    ) -> Iterator[ClipFrame]:
        """Yield these frames in order. Given a `size`, it shrinks them, which saves time."""
        for number, item in zip_longest(track(range(self.length.frames)), self._decoded()):
            if item and number in numbers:
                yield ClipFrame(self.name, number, item.time, upright(item.frame, size))

    def sampled(self, every: float) -> Iterator[ClipFrame]:
        """Yield frames that are `every` seconds apart."""
        next_time = 0.0
        for number, item in enumerate(self._decoded()):
            if item.time + _CLOCK_TOLERANCE >= next_time:
                next_time = item.time + every
                yield ClipFrame(self.name, number, item.time, upright(item.frame))

    def why_unreadable(self) -> str | None:
        """Say why no frame can be decoded, if none can. This reads only as far as the first."""
        return None if next(self._decoded(), None) else self.faults["end"]

    def _decoded(self) -> Iterator[DecodedFrame]:
        """Read as far as possible, since a recording often ends with the camera's power."""
        damaged = 0
        try:
            for item in self._file:
                if isinstance(item, DecodedFrame):
                    yield item
                elif item.cause == "damaged":
                    damaged += 1
                    self.faults["packets"] = f"{self} has {damaged} damaged packets."
        except StorageError:
            raise  # The video itself may be whole.
        except UserError as error:
            self.faults["end"] = str(error)

    @property
    def _file(self) -> VideoFile:
        return VideoFile(str(self), partial(open_file, self.folder, self.name))


@dataclass
class Photos:
    folder: Folder
    names: list[str]
    fps: float | None
    """Their rate, if they are consecutive frames."""
    faults: dict[str, str] = field(default_factory=dict)
    """A sentence for each photo that could not be read."""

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

    def frames(
        self,
        numbers: Collection[int],
        track: ShowProgress[int] = iter,
        size: images.Size | None = None,
    ) -> Iterator[ClipFrame]:
        for number in track(sorted(numbers)):
            name = self.names[number]
            try:
                data = images.read(self.folder, name)
                if size:
                    picture, _ = images.decode_resized(data, lambda _: size)
                else:
                    picture = images.decode(data)
            except (images.BadPhotoError, FileNotFoundError) as error:
                self.faults[name] = f"Left out {name}: {error}."
                continue
            yield ClipFrame(name, number, number / self.fps if self.fps else None, picture, data)


Clip = Video | Photos


@dataclass
class Film:
    address: str
    folder: Folder
    clips: Sequence[Clip]
    findings: Findings = field(default_factory=Findings)
    """The other files in its folder."""
    unreadable: Sequence[str] = ()
    """A sentence for each video in its folder of which no frame can be decoded."""
    frames_sampled: int = 0

    @property
    def identity(self) -> str:
        return fingerprint([clip.identity for clip in self.clips])

    @property
    def videos(self) -> list[Video]:
        return [clip for clip in self.clips if isinstance(clip, Video)]

    @property
    def photos(self) -> list[str]:
        return [name for clip in self.clips if isinstance(clip, Photos) for name in clip.names]

    def sampled(
        self, every: float, announce: Callable[[str], None] = lambda _: None
    ) -> Iterator[ClipFrame]:
        """Yield the videos' frames, `every` seconds apart, and then each photo."""
        for clip in self.clips:
            if isinstance(clip, Video):
                announce(f"Reading {clip.name}.")
                frames = clip.sampled(every)
            else:
                frames = clip.frames(range(len(clip.names)))
            for frame in frames:
                self.frames_sampled += 1
                yield frame

    def frames_at(self, origins: Collection[Origin]) -> Iterator[ClipFrame]:
        """Read some frames again, and no further into a video than the last of them."""
        for clip in self.clips:
            files = {clip.name} if isinstance(clip, Video) else set(clip.names)
            numbers = {origin.number for origin in origins if origin.file in files}
            yield from islice(clip.frames(numbers), len(numbers))

    def faults(self) -> list[str]:
        """Say what could not be read. Call it after reading the clips."""
        return [
            *(f"Left out {problem.file}: {problem.message}" for problem in self.findings.problems),
            *(f"{why} It is left out." for why in self.unreadable),
            *(fault for clip in self.clips for fault in clip.faults.values()),
        ]

    def unused(self) -> list[str]:
        """Count the other files in its folder, by the reason why they are not used."""
        return [f"Left out {group}." for group in by_reason(self.findings.left_out)]


class FrameNames:
    """Gives each frame a name of its own, however the film's path was given."""

    def __init__(self, film: Film) -> None:
        self._folder, self._videos = film.folder, {video.name: video for video in film.videos}
        self._taken: set[str] = set()

    def take(self, origin: Origin) -> str:
        """Return the name without a suffix."""
        if origin.time is None:
            plain = photo_name(str(self._folder / origin.file))
        else:
            video = self._videos[origin.file]
            plain = stem(frame_name(clip_name(str(video), video.identity), origin.time))
        name, copies = plain, 1
        while name.casefold() in self._taken:
            copies += 1
            name = f"{plain}-{copies}"
        self._taken.add(name.casefold())
        return name


def open_film(address: str, fps: float | None = None) -> Film:
    """Find the clips of a folder, or take the one video or photo that is named."""
    inventory = take_photo_inventory(open_folder(address))
    folder, findings = inventory.folder, inventory.findings
    if not (inventory.stamps or findings.left_out):
        return _open_one_file(address, fps)

    names = [file for file, reason in findings.left_out.items() if reason == "video"]
    clips: list[Clip] = []
    unreadable = []
    for video in (Video(folder, name) for name in sorted(names, key=natural_order)):
        del findings.left_out[video.name]
        if why := video.why_unreadable():
            unreadable.append(why)
        else:
            clips.append(video)
    if inventory.photos:
        clips.append(Photos(folder, sorted(inventory.photos, key=natural_order), fps))
    if not clips:
        nothing = f"There are no photos or videos in {folder}. {why_no_photos(findings)}"
        raise UserError(unreadable[0] if unreadable else nothing)
    return Film(str(folder), folder, clips, findings, unreadable)


def _open_one_file(address: str, fps: float | None) -> Film:
    path = address if "://" in address else Path(address).as_posix()
    parent, slash, name = path.rpartition("/")
    is_bucket = parent == "s3:/"
    if is_bucket or not name or not open_folder(parent + slash).has(name):
        raise UserError(f"There are no photos or videos at {address}. Check the path.")
    folder = open_folder(parent + slash)
    whole_address = str(open_folder(address))
    if images.is_photo(name):
        return Film(whole_address, folder, [Photos(folder, [name], fps)])
    if not is_video(name) and (objection := why_not_a_photo(name)):
        raise UserError(f"Cannot read {folder}/{name}. {objection}")
    video = Video(folder, name)
    if why := video.why_unreadable():
        raise UserError(why)
    return Film(whole_address, folder, [video])
