"""Storing a film's frames in a run, and adding the clear frames that it keeps to its dataset.

A film's frames are chosen once. So a repeated command trains on the same data, although the live
model has changed, and a later command does not need the film.
"""

import base64
from collections.abc import Callable, Sequence

from coalray.data import images
from coalray.data.frames.clear import with_clear_frames
from coalray.data.frames.kept import KeptFrame, KeptFrames
from coalray.data.index import DatasetIndex
from coalray.data.splits.near_duplicates import make_thumbnail
from coalray.errors import UserError
from coalray.inference.card import ModelCard
from coalray.inference.detector import Detector
from coalray.inference.predict import ShowProgress
from coalray.store import layout
from coalray.store.folder import Folder
from coalray.store.manifest import Manifest, find_damage, write_files
from coalray.store.run_file import KeptFilm, RunFile
from coalray.video.clear.film import fingerprint_of, omissions
from coalray.video.keeping.sampling import CLEAR, FilmUse, choose_frames
from coalray.video.sources.film import Film, FrameNames


def keep_films(
    films: Sequence[Film],
    remembered: Sequence[KeptFilm],
    data: DatasetIndex,
    run: Folder,
    say: Callable[[str], None],
    track: ShowProgress[int] = iter,
    use: FilmUse = CLEAR,
) -> list[KeptFilm]:
    """Store the frames of each film that is new to the run, and return all that it now keeps."""
    if (films or remembered) and data.classes and not data.boxed:
        raise UserError(
            f"{use.option.capitalize()} film teaches a detector, but {data.folder} has class "
            f"folders and no boxes. Leave out --{use.option}, and add --reset {use.option} if the "
            "run keeps any."
        )
    home = run / use.home
    named = [KeptFilm(address=film.address, copy_name=film.identity) for film in films]
    for film in films:
        if not _is_whole(home / film.identity):
            _store(film, home / film.identity, _live_detector(run), say, track, use)

    # A film that has been moved keeps its place, and one that has changed replaces its old self.
    addresses = {film.address for film in named}
    names = {film.copy_name for film in named}
    kept = {
        f.copy_name: f for f in remembered if f.copy_name in names or f.address not in addresses
    }
    for unnamed in (film for film in kept.values() if film.copy_name not in names):
        if not _is_whole(home / unnamed.copy_name):
            raise UserError(
                f"The frames of {unnamed.address} in {home / unnamed.copy_name} are missing or "
                f"damaged. Give that film with --{use.option} again, or forget it with "
                f"--reset {use.option}."
            )
    if kept.keys() - names:
        say(
            f"The run keeps the {use.option} film of earlier commands. "
            f"--reset {use.option} forgets it."
        )
    return list((kept | {film.copy_name: film for film in named}).values())


def with_kept_films(
    data: DatasetIndex, kept: Sequence[KeptFilm], run: Folder, earlier: RunFile | None = None
) -> DatasetIndex:
    """Add the films' frames to the dataset, with notes that say how many each gives."""
    home, splits = run / layout.CLEAR_FRAMES, earlier.splits if earlier else {}
    for film in kept:
        data = with_clear_frames(data, home, film.copy_name, film.address, splits)
    return data


def _is_whole(folder: Folder) -> bool:
    return folder.has(Manifest.FILE) and not find_damage(folder, kind=KeptFrames)


def _live_detector(run: Folder) -> Detector | None:
    folder = run / layout.MODEL
    if folder.has(ModelCard.FILE) and not find_damage(folder, kind=ModelCard):
        return Detector.load(folder)
    return None


def _store(
    film: Film,
    folder: Folder,
    detector: Detector | None,
    say: Callable[[str], None],
    track: ShowProgress[int],
    use: FilmUse,
) -> None:
    preference = ", preferring those where the live model fires" if detector else ""
    say(f"Choosing up to {use.most_frames} frames of {film.address}{preference}.")
    folder.clear()
    files: dict[str, str] = {}
    frames = []
    names = FrameNames(film)
    for chosen in choose_frames(film.clips, detector, track, use):
        picture, encoded = chosen.frame.picture, chosen.frame.encoded
        suffix = chosen.frame.file.rpartition(".")[2] if encoded else "jpg"
        name = f"{names.take(chosen.frame.origin)}.{suffix}"
        files |= write_files(folder, {name: encoded or images.encode(picture)})
        frame = KeptFrame(
            file=name,
            source=chosen.frame.file if encoded else name,
            width=picture.width,
            height=picture.height,
            pixels=fingerprint_of(chosen.clip, chosen.frame),
            thumbnail=base64.b64encode(make_thumbnail(picture).tobytes()).decode(),
            split=chosen.split,
            fired=chosen.confidence if chosen.hardness >= 1 else None,
        )
        frames.append(frame)
    for omission in omissions(film):
        say(omission)
    if not frames:
        raise UserError(f"No frame of {film.address} can be used: all are black or damaged.")
    KeptFrames(files=files, frames=frames).save(folder)
    fired = [frame for frame in frames if frame.fired]
    if fired and use == CLEAR:
        worst = max(fired, key=lambda frame: frame.fired or 0)
        say(
            f"The live model fires on {len(fired)} of them, most confidently on "
            f"{folder / worst.file}. If that shows a real object, the film is not clear."
        )
