"""The photos and videos at an address, read one picture at a time. This needs no torch."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from typing import NamedTuple

from PIL import Image

from coalray.data import images
from coalray.data.formats.inventory import is_video, why_not_a_photo
from coalray.data.formats.problems import Findings
from coalray.data.splits.sequences import frame_name
from coalray.errors import UserError
from coalray.inference.predict import take_photo_inventory, why_no_photos
from coalray.store.address import open_folder
from coalray.store.folder import Folder
from coalray.video.clear.files import open_file
from coalray.video.sources.frames import upright
from coalray.video.sources.recording import DecodedFrame, VideoFile, natural_order

_CLOCK_TOLERANCE = 1e-4
"""A frame's time is a sum of floats, and may fall short of a round number by so many seconds."""


class Origin(NamedTuple):
    """Where in a source a picture is."""

    file: str
    seconds: float | None = None
    """Its time in a video. A photo has none."""

    def named_after(self, clip: str) -> str:
        return f"{clip}.jpg" if self.seconds is None else frame_name(clip, self.seconds)


@dataclass
class Source:
    folder: Folder
    photos: list[str]
    videos: list[str]
    findings: Findings = field(default_factory=Findings)
    """The other files. Reading adds the photos and videos that turn out to be damaged."""
    pictures_read: int = 0

    def pictures(
        self, every: float, announce: Callable[[str], None] = lambda _: None
    ) -> Iterator[tuple[Origin, Image.Image]]:
        """Yield each photo, and then the videos' frames, `every` seconds apart."""
        for found in chain(self._photos(), self._sampled_frames(every, announce)):
            self.pictures_read += 1
            yield found

    def _photos(self) -> Iterator[tuple[Origin, Image.Image]]:
        for photo in self.photos:
            try:
                yield Origin(photo), images.decode(images.read(self.folder, photo))
            except (images.BadPhotoError, FileNotFoundError) as error:
                self.findings.report(photo, "bad-photo", f"It cannot be read: {error}.")

    def _sampled_frames(
        self, every: float, announce: Callable[[str], None]
    ) -> Iterator[tuple[Origin, Image.Image]]:
        for video in self.videos:
            announce(f"Reading {video}.")
            next_time = 0.0
            for frame in self._frames(video):
                if frame.time + _CLOCK_TOLERANCE >= next_time:
                    next_time = frame.time + every
                    yield Origin(video, frame.time), upright(frame.frame)

    def as_jpegs(self, origins: Collection[Origin]) -> Iterator[tuple[Origin, bytes]]:
        """Read some of the pictures again. A photo that is an upright JPEG keeps its bytes."""
        for origin in origins:
            if origin.seconds is None:
                yield origin, _as_jpeg(images.read(self.folder, origin.file))
        for video in self.videos:
            wanted = {origin for origin in origins if origin.file == video}
            frames = self._frames(video)
            while wanted and (frame := next(frames, None)):
                origin = Origin(video, frame.time)
                if origin in wanted:
                    wanted.remove(origin)
                    yield origin, images.encode(upright(frame.frame))

    def _frames(self, video: str) -> Iterator[DecodedFrame]:
        """Yield all that can be decoded, so that one damaged file does not cost the others."""
        damaged = 0
        try:
            for item in VideoFile(video, partial(open_file, self.folder, video)):
                if isinstance(item, DecodedFrame):
                    yield item
                elif item.cause == "damaged":
                    damaged += 1
        except UserError as error:
            self.findings.report(video, "bad-video", str(error))
        if damaged:
            message = f"{video} has {damaged} damaged packets, which are passed over."
            self.findings.report(video, "bad-video", message)


def find_source(address: str) -> Source:
    """List a folder's photos and videos, or take the one that is named."""
    parent, slash, name = address.rpartition("/")
    objection = why_not_a_photo(name)
    if images.is_photo(name) or objection:
        folder = open_folder(parent + slash)
        if folder.has(name):
            return _single_file(folder, name, objection)

    inventory = take_photo_inventory(open_folder(address))
    folder, findings, photos = inventory.folder, inventory.findings, inventory.photos
    videos = [file for file, reason in findings.left_out.items() if reason == "video"]
    for video in videos:
        del findings.left_out[video]
    if not photos and not videos:
        raise UserError(f"There are no photos or videos in {folder}. {why_no_photos(findings)}")
    return Source(
        folder, sorted(photos, key=natural_order), sorted(videos, key=natural_order), findings
    )


def _single_file(folder: Folder, name: str, objection: str | None) -> Source:
    if images.is_photo(name):
        return Source(folder, photos=[name], videos=[])
    if not is_video(name):
        raise UserError(f"Cannot read {folder}/{name}. {objection}")
    return Source(folder, photos=[], videos=[name])


def _as_jpeg(photo: bytes) -> bytes:
    photo = images.portable(photo)
    return photo if images.peek(photo).format == "JPEG" else images.encode(images.decode(photo))
