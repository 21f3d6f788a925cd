"""A labelled photo: the one type from the label readers to the training loops."""

import unicodedata
from dataclasses import dataclass, replace
from typing import Literal, get_args

Box = tuple[float, float, float, float]
"""x0, y0, x1, y1 in the upright photo's pixels."""
Ring = tuple[float, ...]
"""One closed outline as x, y, x, y, ..."""

Split = Literal["train", "val", "test"]
SPLITS: tuple[Split, ...] = get_args(Split)
Source = Literal["real", "paste", "gan-object", "gan-scene"]


@dataclass(frozen=True)
class Instance:
    label: str
    box: Box
    rings: tuple[Ring, ...] = ()
    """The outline of each part of the object; none where only the box is known."""
    ignored: bool = False
    """Such as a crowd region: neither an object nor background."""

    @property
    def identity(self) -> dict[str, object]:
        """The form in which it enters fingerprints. The keys are stored, so they never change."""
        return {"label": self.label, "box": self.box, "rings": self.rings, "ignored": self.ignored}

    def scaled(self, x: float, y: float) -> "Instance":
        x0, y0, x1, y1 = self.box
        rings = tuple(tuple(v * (x, y)[i % 2] for i, v in enumerate(ring)) for ring in self.rings)
        return replace(self, box=(x0 * x, y0 * y, x1 * x, y1 * y), rings=rings)


@dataclass(frozen=True)
class Sample:
    id: str
    image: bytes
    """An upright JPEG or PNG."""
    width: int
    height: int
    split: Split
    instances: tuple[Instance, ...] = ()
    source: Source = "real"
    category: str | None = None
    """The class of the whole photo, where that is all that is known."""
    model_labelled: bool = False
    """Its boxes are a detector's guesses."""

    @property
    def objects(self) -> tuple[Instance, ...]:
        return tuple(instance for instance in self.instances if not instance.ignored)


def class_key(label: str) -> str:
    """The same for spellings that differ in case, spacing or Unicode form."""
    return " ".join(unicodedata.normalize("NFC", label).split()).casefold()


def bounds(*rings: Ring) -> Box:
    xs = [x for ring in rings for x in ring[0::2]]
    ys = [y for ring in rings for y in ring[1::2]]
    return min(xs), min(ys), max(xs), max(ys)


def area(box: Box) -> float:
    return max(0.0, box[2] - box[0]) * max(0.0, box[3] - box[1])


def intersection(a: Box, b: Box) -> Box:
    return max(a[0], b[0]), max(a[1], b[1]), min(a[2], b[2]), min(a[3], b[3])
