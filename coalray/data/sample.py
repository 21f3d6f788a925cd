"""The types for a labelled image, which are used from the label readers to the training loops."""

import unicodedata
from dataclasses import dataclass, replace
from typing import Literal, get_args

from coalray.data.boxes import Box, Polygon

Split = Literal["train", "val", "test"]
SPLITS: tuple[Split, ...] = get_args(Split)
HELD_OUT: tuple[Split, ...] = "val", "test"
Source = Literal["real", "paste", "gan-object", "gan-scene"]
PSEUDO_LABELLED = "pseudo-labelled/"
"""The ids of the unlabelled frames that a run's own detector has labelled start with this."""


@dataclass(frozen=True)
class Instance:
    """One labelled object or ignored region."""

    label: str
    box: Box
    polygons: tuple[Polygon, ...] = ()
    """One polygon for each part of the object. It is empty if only the box is known."""
    ignored: bool = False
    """Whether this is a region, such as a crowd, that is neither an object nor background."""

    @property
    def identity(self) -> dict[str, object]:
        """The fields as they enter fingerprints. Stored runs depend on these exact keys."""
        return {
            "label": self.label,
            "box": self.box,
            "rings": self.polygons,
            "ignored": self.ignored,
        }

    def scaled(self, x: float, y: float) -> "Instance":
        """Multiply all horizontal coordinates by x and all vertical ones by y."""
        x0, y0, x1, y1 = self.box
        polygons = tuple(_scale_polygon(polygon, x, y) for polygon in self.polygons)
        return replace(self, box=(x0 * x, y0 * y, x1 * x, y1 * y), polygons=polygons)


@dataclass(frozen=True)
class Sample:
    """A real or synthetic image with its labels, as a shard stores it."""

    id: str
    image: bytes
    """The bytes of an upright JPEG or PNG file."""
    width: int
    height: int
    split: Split
    instances: tuple[Instance, ...] = ()
    source: Source = "real"
    category: str | None = None
    """The class of the whole photo, where that is all that is known."""
    model_labelled: bool = False
    """Whether the boxes are pseudo-labels, which a detector predicted."""

    @property
    def objects(self) -> tuple[Instance, ...]:
        """The instances that are not ignored regions."""
        return tuple(instance for instance in self.instances if not instance.ignored)

    @property
    def may_hide_objects(self) -> bool:
        """Whether no person has looked at it, so that what has no label may still be an object."""
        return self.id.startswith(PSEUDO_LABELLED)


def class_key(label: str) -> str:
    """Return a key that is equal for spellings that differ in case, spacing or Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", label).split()).casefold()


def _scale_polygon(polygon: Polygon, x: float, y: float) -> Polygon:
    values = list(polygon)
    values[0::2] = [value * x for value in polygon[0::2]]
    values[1::2] = [value * y for value in polygon[1::2]]
    return tuple(values)
