"""Opening what `--clear` names, and how a clear clip's frames are split and fingerprinted."""

from collections.abc import Iterable
from dataclasses import replace

from coalray.data.photo import pixel_fingerprint
from coalray.data.sample import Split
from coalray.errors import UserError
from coalray.store.fingerprints import fingerprint
from coalray.video.sources.film import Clip, ClipFrame, Film, Video, open_film

_VALIDATION_STRETCHES = (0.2, 0.3), (0.7, 0.8)
"""These are fractions of a clip's frames. Stored models trained around them, so they are fixed."""
_GAP = 0.02
"""This much of a clip on either side of a validation stretch is in no split."""
_FAULTS_SHOWN = 5


def open_films(addresses: Iterable[str], fps: float | None = None) -> list[Film]:
    """Find the clips at each address. A clip that is given twice, under any name, counts once."""
    films, known = [], set()
    for address in addresses:
        if not address:
            raise UserError(
                "A film's address is empty. Give a video, or a folder of videos or photos."
            )
        film, clips = open_film(address, fps), []
        for clip in film.clips:
            if clip.identity not in known:
                known.add(clip.identity)
                clips.append(clip)
        if clips:
            films.append(replace(film, clips=clips))
    return films


def omissions(film: Film) -> list[str]:
    """Say in a few lines what was left out, once the film has been read."""
    faults = film.faults()
    if len(faults) > _FAULTS_SHOWN:
        faults[_FAULTS_SHOWN:] = [f"{film.address} has {len(faults) - _FAULTS_SHOWN} more faults."]
    return faults + film.unused()


def split_of(number: int, frames: int) -> Split | None:
    """Return the split of frame `number` in a clip of `frames` frames, or None in a gap."""
    position = (number + 0.5) / frames
    for start, end in _VALIDATION_STRETCHES:
        if start <= position < end:
            return "val"
        if start - _GAP <= position < end + _GAP:
            return None
    return "train"


def fingerprint_of(clip: Clip, frame: ClipFrame) -> str:
    """Name a video's frame by its place, since another FFmpeg may give it other pixels."""
    if isinstance(clip, Video):
        return fingerprint(clip.identity, frame.number)
    return pixel_fingerprint(frame.picture)


def fingerprints(clip: Clip) -> list[str | None]:
    """List each frame's fingerprint, or None for a photo that cannot be read."""
    numbers = range(clip.length.frames)
    if isinstance(clip, Video):
        return [fingerprint(clip.identity, number) for number in numbers]
    found = {frame.number: fingerprint_of(clip, frame) for frame in clip.frames(numbers)}
    return [found.get(number) for number in numbers]
