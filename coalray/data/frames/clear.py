"""How the frames that were chosen from a clear film join a dataset as photos."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from itertools import product

from coalray.data.frames.kept import KeptFrames
from coalray.data.index import DatasetIndex
from coalray.data.photo import Photo
from coalray.data.sample import Split, class_key
from coalray.data.splits.grouping import group_copies
from coalray.data.splits.near_duplicates import find_near_duplicates, look_the_same
from coalray.store.folder import Folder

_MIN_FRAMES_TO_COMPARE = 6
"""A film that gives fewer may show a bare or stopped belt, which looks the same at any time."""


def with_clear_frames(
    data: DatasetIndex, home: Folder, name: str, address: str, earlier: Mapping[str, Split]
) -> DatasetIndex:
    """Add the frames in `home / name`, which came from `address`, and notes on them.

    A photo that the dataset has already keeps its labels, and one in `earlier` keeps its split.
    A frame is left out if it is a copy of a photo that has another split or an object.
    """
    stored = KeptFrames.load(home / name)
    folders = list(dict.fromkeys([*data.folders, home]))
    known = {photo.pixels: photo for photo in data.photos}
    photos = [
        replace(frame, split=earlier.get(frame.pixels, frame.split))
        for frame in stored.photos(name, folders.index(home))
        if frame.pixels not in known
    ]
    twins = _conflicting_twins(photos, data.photos)
    photos = [photo for photo in photos if photo.path not in twins]
    splits = Counter(photo.split for photo in photos)
    notes = [f"Clear frames from {address}: {splits['train']} train, {splits['val']} val."]
    repeated = [known[frame.pixels] for frame in stored.frames if frame.pixels in known]
    notes += _on_repeated(repeated) + _on_twins(twins) + _on_other_sizes(photos, data)
    if "coal" in map(class_key, data.classes):
        notes.append("Coal is a class, so they must show none, although it raises no alarm.")
    findings = replace(data.findings, notes=[*data.findings.notes, *notes])
    return replace(data, folders=folders, photos=[*data.photos, *photos], findings=findings)


def _conflicting_twins(frames: list[Photo], photos: list[Photo]) -> dict[str, Photo]:
    """Map each frame's path to a photo that looks the same, but has an object or another split.

    Many that look alike are the view of a fixed camera, which `group_copies` takes for no copies.
    """
    if len(frames) < _MIN_FRAMES_TO_COMPARE:
        return {}
    both = [*photos, *frames]
    twins = {}
    for group in group_copies(both, find_near_duplicates(both)):
        of_dataset = [both[position] for position in group if position < len(photos)]
        of_film = [both[position] for position in group if position >= len(photos)]
        for frame, photo in product(of_film, of_dataset):
            conflicts = photo.objects or photo.split not in (None, frame.split)
            if conflicts and look_the_same(frame, photo):
                twins[frame.path] = photo
    return twins


def _on_twins(twins: Mapping[str, Photo]) -> list[str]:
    labelled = [photo for photo in twins.values() if photo.objects]
    notes = []
    if in_other_splits := len(twins) - len(labelled):
        notes.append(f"{in_other_splits} more look like photos of another split, and are left out.")
    if labelled:
        notes.append(
            f"Warning: it may not be all clear. {len(labelled)} of its frames look the same as "
            f"photos with objects, such as {labelled[0].path}. Those frames are left out, but "
            "check the rest."
        )
    return notes


def _on_repeated(repeated: list[Photo]) -> list[str]:
    labelled = [photo for photo in repeated if photo.objects]
    if labelled:
        return [
            f"Warning: it is not all clear. The dataset labels an object in {len(labelled)} of "
            f"its photos, such as {labelled[0].path}. Those keep their labels, but check the rest."
        ]
    return [f"The dataset has {len(repeated)} more of them already."] if repeated else []


def _on_other_sizes(frames: list[Photo], data: DatasetIndex) -> list[str]:
    sizes = {_encoded_size(photo) for photo in data.photos if photo.objects}
    if not frames or any(_encoded_size(frame) in sizes for frame in frames):
        return []
    return [
        f"They are {frames[0].width}x{frames[0].height}, and no labelled photo is. If they come "
        "from another camera, label some of its objects too, or the detector may learn that this "
        "camera never shows any."
    ]


def _encoded_size(photo: Photo) -> tuple[int, int]:
    """Round each side up to an even number, as a video's encoder does."""
    return photo.width + photo.width % 2, photo.height + photo.height % 2
