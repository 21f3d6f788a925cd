"""Merging spellings of a class that differ only in case, spacing or Unicode form."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from coalray.data.boxes import Box
from coalray.data.formats.problems import Findings
from coalray.data.photo import Photo
from coalray.data.sample import Instance, class_key


def unify_class_names(photos: Sequence[Photo], findings: Findings) -> list[Photo]:
    """Give each class its commonest spelling, and keep once a box that then appears twice."""
    names = _commonest_spellings(photos, findings)
    return [_rename_classes(photo, names, findings) for photo in photos]


def _commonest_spellings(photos: Sequence[Photo], findings: Findings) -> dict[str, str]:
    """Map each `class_key` to the name to use. A tie goes to the spelling that sorts first."""
    counts: Counter[str] = Counter()
    example_photo = {}
    for photo in photos:
        labels = [photo.category] if photo.category else [item.label for item in photo.instances]
        for label in labels:
            counts[label] += 1
            example_photo[label] = photo.path

    names: dict[str, str] = {}
    for label in sorted(counts, key=lambda label: (-counts[label], label)):
        name = names.setdefault(class_key(label), " ".join(label.split()))
        if name != label:
            message = f"'{label}' is read as '{name}'."
            findings.report(example_photo[label], "class-spelling", message)
    return names


def _rename_classes(photo: Photo, names: dict[str, str], findings: Findings) -> Photo:
    distinct: dict[tuple[str, Box], Instance] = {}
    for instance in photo.instances:
        name = names[class_key(instance.label)]
        distinct.setdefault((name, instance.box), replace(instance, label=name))
    if len(distinct) < len(photo.instances):
        findings.report(photo.path, "duplicate-box", "A box appears twice, and is kept once.")
    category = names[class_key(photo.category)] if photo.category else None
    return replace(photo, instances=tuple(distinct.values()), category=category)
