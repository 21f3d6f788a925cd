"""Finding the unlabelled frames that may be trained on without giving a held-out photo away."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from coalray.config.settings import DataSettings
from coalray.data.formats.problems import Findings
from coalray.data.frames.kept import KeptFrames
from coalray.data.frames.trace import Trace
from coalray.data.index import DatasetIndex
from coalray.data.photo import Photo
from coalray.data.sample import HELD_OUT, Split
from coalray.data.splits.model_labelled import safe_to_train_on
from coalray.data.splits.near_duplicates import copies_among, find_near_duplicates
from coalray.data.splits.sequences import clip_tag, frame_name
from coalray.store.folder import Folder


def stored_frames(home: Folder, names: Sequence[str]) -> tuple[list[Photo], list[Photo]]:
    """List the frames in these subfolders twice: as `label` would name them, and as they came.

    Neighbours are found by their names, and a dataset's photos may be named in either way.
    """
    as_labelled, as_given = {}, {}
    for name in names:
        stored = KeptFrames.load(home / name)
        for frame, photo in zip(stored.frames, stored.photos(name, 0), strict=True):
            as_labelled[frame.pixels] = replace(photo, model_labelled=True)
            as_given[frame.pixels] = replace(photo, model_labelled=True, path=frame.source)
    return list(as_labelled.values()), list(as_given.values())


def traced_frames(traces: Mapping[str, Trace]) -> list[Photo]:
    """Turn a model's traces into frames, which have only a thumbnail and a name.

    The name tells the frame's place in its video, if the trace records one.
    """
    frames = []
    for pixels, trace in traces.items():
        if trace.place:
            tag, seconds = trace.place
            name = frame_name(f"video-{tag}", seconds)
        else:
            name = f"{clip_tag(pixels)}.jpg"  # With no digits, it is in no sequence.
        frames.append(
            Photo(
                path=name,
                folder_index=0,
                label_file="",
                embedded=False,
                checksum="",
                width=0,
                height=0,
                pixels=pixels,
                thumbnail=trace.grey_levels,
                instances=(),
                category=None,
                split=None,
                model_labelled=True,
            )
        )
    return frames


def usable_frames(
    data: DatasetIndex,
    home: Folder,
    names: Sequence[str],
    settings: DataSettings,
    earlier: Mapping[str, Split],
) -> DatasetIndex:
    """Index the frames in these subfolders of `home`, with a note on those that are left out.

    They are held to the same rule as any other model-labelled photos.
    """
    namings = stored_frames(home, names)
    frames = {frame.pixels: frame for frame in namings[0]}
    new = frames.keys() - {photo.pixels for photo in data.photos}
    safe = set(new)
    for naming in namings:
        safe &= _apart_from_held_out(data, naming, settings, earlier)
    # That rule misses a held-out photo with many copies, which it takes for a fixed camera's view.
    scored = [photo for photo in data.photos if photo.objects and photo.split in HELD_OUT]
    safe -= {frame.pixels for frame in copies_among(list(frames.values()), scored)}

    note = f"{len(safe)} unlabelled frames are to be labelled by the detector."
    if len(new) < len(frames):
        note += f" The dataset has {len(frames) - len(new)} more already."
    if len(safe) < len(new):
        note += f" {len(new) - len(safe)} more lie among held-out photos, and are left out."
    photos = [photo for pixels, photo in frames.items() if pixels in safe]
    return DatasetIndex([home], "unlabelled", photos, set(), Findings(notes=[note]))


def _apart_from_held_out(
    data: DatasetIndex, frames: list[Photo], settings: DataSettings, earlier: Mapping[str, Split]
) -> set[str]:
    """Return the `pixels` of the frames that give no held-out photo away."""
    checked = [photo for photo in data.photos if not photo.model_labelled]
    splits = {position: photo.split for position, photo in enumerate(checked) if photo.split}
    both = [*checked, *frames]
    safe = safe_to_train_on(both, splits, find_near_duplicates(both), settings, earlier)
    return {both[position].pixels for position in safe}
