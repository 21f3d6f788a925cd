"""A labelled photo: the one type from the label readers to the training loops."""

import unicodedata
from dataclasses import dataclass, replace
from typing import Literal, get_args

from coalray.data.boxes import Box, Polygon

Split = Literal["train", "val", "test"]
SPLITS: tuple[Split, ...] = get_args(Split)
Source = Literal["real", "paste", "gan-object", "gan-scene"]


@dataclass(frozen=True)
class Instance:
    label: str
    box: Box
    polygons: tuple[Polygon, ...] = ()
    """The outline of each part of the object; none where only the box is known."""
    ignored: bool = False
    """Such as a crowd region: neither an object nor background."""

    @property
    def identity(self) -> dict[str, object]:
        """The form in which it enters fingerprints. The keys are stored, so they never change."""
        return {
            "label": self.label,
            "box": self.box,
            "rings": self.polygons,
            "ignored": self.ignored,
        }

    def scaled(self, x: float, y: float) -> "Instance":
        x0, y0, x1, y1 = self.box
        polygons = tuple(
            tuple(v * (x, y)[i % 2] for i, v in enumerate(polygon)) for polygon in self.polygons
        )
        return replace(self, box=(x0 * x, y0 * y, x1 * x, y1 * y), polygons=polygons)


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
