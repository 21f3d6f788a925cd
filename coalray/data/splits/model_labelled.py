"""Deciding which model-labelled photos may be trained on, once the others have their splits."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from coalray.config.settings import DataSettings
from coalray.data.photo import Photo
from coalray.data.sample import Split
from coalray.data.splits import grouping
from coalray.data.splits.gaps import leave_gaps
from coalray.data.splits.near_duplicates import Pair
from coalray.data.splits.sequences import Frame, day_in, find_frames

_HELD_OUT = "val", "test"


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
            if any(splits.get(position) in _HELD_OUT for position in group):
                unsafe.update(group)
    return [
        position
        for position in drafts
        if beside.get(position) == "train"
        and position not in unsafe
        and earlier.get(photos[position].pixels) not in _HELD_OUT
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
            if split in _HELD_OUT:
                found.add(position)
    return found


def _on_held_out_days(photos: Sequence[Photo], splits: Mapping[int, Split]) -> set[int]:
    days = [day_in(photo.path) for photo in photos]
    trained = {days[position] for position, split in splits.items() if split == "train"}
    held_out = {days[position] for position in splits} - trained - {None}
    return {position for position, day in enumerate(days) if day in held_out}
