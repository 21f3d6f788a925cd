"""The counts that `check` prints and a run's report shows."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import median

from pydantic import BaseModel

from coalray.data.boxes import area
from coalray.data.formats.problems import Findings, LeftOut, Problem, by_reason
from coalray.data.photo import Photo
from coalray.data.sample import SPLITS, Split


class DatasetSummary(BaseModel):
    format: str
    images: int
    negatives: int
    """The number of photos that are labelled as showing no object."""
    negatives_by_split: dict[Split, int] = {}
    boxes: dict[str, int]
    """The number of boxes of each class."""
    categories: dict[str, int]
    """The number of photos of each class, in a dataset of class folders."""
    splits: dict[Split, int]
    """The number of photos in each split."""
    by_split: dict[Split, dict[str, int]]
    """The number of boxes by split and class. For class folders it counts photos."""
    sizes: dict[str, int]
    """The number of photos of each size, written `WIDTHxHEIGHT`, with the commonest first."""
    object_sizes: dict[str, float]
    """For each class, the median side of its boxes, as a fraction of the photo's side."""
    problems: list[Problem]
    held_back: int = 0
    """The number of photos that are in no split, because they lie between two."""
    model_labelled: int = 0
    """The number of photos whose labels are a model's, and not a person's."""
    ignored_regions: int = 0
    notes: list[str] = []
    """How the splits were made, and whatever else was understood in a particular way."""
    files: int = 0
    """The number of files in all DATA folders. Each is either used or in `left_out`."""
    left_out: list[LeftOut] = []


def summarise(format_name: str, photos: Sequence[Photo], findings: Findings) -> DatasetSummary:
    has_boxes = any(photo.objects for photo in photos)
    negatives = [photo for photo in photos if not photo.instances and not photo.category]
    splits = {split: [photo for photo in photos if photo.split == split] for split in SPLITS}
    sizes = Counter(f"{photo.width}x{photo.height}" for photo in photos)
    return DatasetSummary(
        format=format_name,
        images=len(photos),
        negatives=len(negatives),
        negatives_by_split={
            split: sum(photo.split == split for photo in negatives) for split in SPLITS
        },
        boxes=_count_labels(photos) if has_boxes else {},
        categories={} if has_boxes else _count_labels(photos),
        splits={split: len(members) for split, members in splits.items()},
        by_split={split: _count_labels(members) for split, members in splits.items()},
        sizes=dict(sizes.most_common()),
        object_sizes=_median_object_sizes(photos),
        problems=findings.problems,
        held_back=sum(photo.split is None for photo in photos),
        model_labelled=sum(photo.model_labelled for photo in photos),
        ignored_regions=sum(len(photo.instances) - len(photo.objects) for photo in photos),
        notes=findings.notes,
        files=len(findings.used | findings.left_out.keys()),
        left_out=by_reason(findings.left_out),
    )


def _count_labels(photos: Sequence[Photo]) -> dict[str, int]:
    counts = Counter(label for photo in photos for label in photo.labels)
    return dict(sorted(counts.items()))


def _median_object_sizes(photos: Sequence[Photo]) -> dict[str, float]:
    """Measure each box by the square root of the fraction of the photo that it covers."""
    sides = defaultdict(list)
    for photo in photos:
        for instance in photo.objects:
            covered = area(instance.box) / (photo.width * photo.height)
            sides[instance.label].append(covered**0.5)
    return {label: round(median(sides[label]), 3) for label in sorted(sides)}
