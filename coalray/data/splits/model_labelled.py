"""Keeping the model-labelled photos that are trained on apart from the held-out photos."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from coalray.config.settings import DataSettings
from coalray.data.photo import Photo
from coalray.data.sample import HELD_OUT, Split
from coalray.data.splits import grouping
from coalray.data.splits.gaps import leave_gaps
from coalray.data.splits.near_duplicates import Pair
from coalray.data.splits.sequences import Frame, day_in, find_frames


def beside_trained_drafts(
    photos: Sequence[Photo],
    near_duplicates: Sequence[Pair],
    settings: DataSettings,
    earlier: Mapping[str, Split],
) -> set[int]:
    """Find the checked photos that may not be held out, because of drafts that were trained on.

    A draft is a model-labelled photo. These are its copies, its named group and its neighbouring
    frames. The nearest frame of its clip and one photo of its day are among them too, which keeps
    that clip and that day from being held out whole.
    """
    checked = [position for position, photo in enumerate(photos) if not photo.model_labelled]
    trained = {
        position
        for position, photo in enumerate(photos)
        if photo.model_labelled and earlier.get(photo.pixels) == "train"
    }
    if not trained:
        return set()
    groups = grouping.group_copies(photos, near_duplicates)
    if settings.group_pattern:
        groups += grouping.group_by_pattern(photos, settings.group_pattern)
    found = {position for group in groups if not trained.isdisjoint(group) for position in group}
    found |= _nearest_frames(trained, checked, find_frames([photo.path for photo in photos]))

    trained_days = {day_in(photos[position].path) for position in trained} - {None}
    one_of_each_day = {day_in(photos[position].path): position for position in checked}
    found.update(position for day, position in one_of_each_day.items() if day in trained_days)
    return found.intersection(checked)


def _nearest_frames(
    drafts: set[int], checked: Sequence[int], frames: Mapping[int, Frame]
) -> set[int]:
    """Find each draft's checked neighbours, or else the nearest checked frame of its clip."""
    by_clip = defaultdict(list)
    for position in checked:
        if position in frames:
            by_clip[frames[position].clip].append(position)
    found: set[int] = set()
    for frame in (frames[position] for position in drafts if position in frames):
        distances = {p: abs(frames[p].number - frame.number) for p in by_clip[frame.clip]}
        reach = max(frame.reach, min(distances.values(), default=0))
        found.update(position for position, distance in distances.items() if distance <= reach)
    return found


def safe_to_train_on(
    photos: Sequence[Photo],
    splits: Mapping[int, Split],
    near_duplicates: Sequence[Pair],
    settings: DataSettings,
    earlier: Mapping[str, Split],
) -> list[int]:
    """Return the positions of the model-labelled photos that give no held-out photo away."""
    drafts = [position for position, photo in enumerate(photos) if photo.model_labelled]
    frames = find_frames([photo.path for photo in photos])
    copies = grouping.group_copies(photos, near_duplicates)
    beside = leave_gaps(dict.fromkeys(drafts, "train"), splits, frames, copies)

    unsafe = _nearest_to_held_out(drafts, splits, frames) | _on_held_out_days(photos, splits)
    if settings.group_pattern:
        for group in grouping.group_by_pattern(photos, settings.group_pattern):
            if any(splits.get(position) in HELD_OUT for position in group):
                unsafe.update(group)
    return [
        position
        for position in drafts
        if beside.get(position) == "train"
        and position not in unsafe
        and earlier.get(photos[position].pixels) not in HELD_OUT
    ]


def _nearest_to_held_out(
    drafts: Sequence[int], splits: Mapping[int, Split], frames: Mapping[int, Frame]
) -> set[int]:
    """Find the drafts in a held-out clip, run or stretch, by the nearest frame that has a split."""
    placed = defaultdict(list)
    for position, split in splits.items():
        if frame := frames.get(position):
            placed[frame.clip].append((frame.number, split))
    found = set()
    for position in drafts:
        frame = frames.get(position)
        if frame and placed[frame.clip]:
            _, split = min((abs(n - frame.number), split) for n, split in placed[frame.clip])
            if split in HELD_OUT:
                found.add(position)
    return found


def _on_held_out_days(photos: Sequence[Photo], splits: Mapping[int, Split]) -> set[int]:
    days = [day_in(photo.path) for photo in photos]
    trained = {days[position] for position, split in splits.items() if split == "train"}
    held_out = {days[position] for position in splits} - trained - {None}
    return {position for position, day in enumerate(days) if day in held_out}
