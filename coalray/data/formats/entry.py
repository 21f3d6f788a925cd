"""What a label reader returns for one photo."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from coalray.data.sample import Instance, Split

MALFORMED_ERRORS = ValueError, TypeError, LookupError, AttributeError, OverflowError
"""What a reader raises when a label file lacks a field or has a value of the wrong type."""


@dataclass
class Entry:
    """What one label file says about one photo, before it is validated against the photo."""

    photo: str
    label_file: str
    instances: list[Instance] = field(default_factory=list)
    size: tuple[float, float] | None = None
    """The photo's width and height according to the label file."""
    relative: bool = False
    """Whether coordinates are fractions of the photo's width and height, and not pixels."""
    split: Split | None = None
    category: str | None = None
    """The class of the whole photo, in a dataset of class folders."""
    embedded: bool = False
    """Whether the photo is stored inside the label file."""
    checked: bool | None = None
    """Whether the label file shows that a person has saved it, or None if it cannot tell."""
    model_labelled: bool = False
    """Whether the label file says that a model drew the boxes, as that of judged alarms does."""
    more_label_files: list[str] = field(default_factory=list)
    """The other tables that hold some of its boxes."""
    faults: list[str] = field(default_factory=list)
    """Why objects could not be read. A photo with any fault is left out."""

    @contextmanager
    def reading(self, where: str) -> Iterator[None]:
        """Wrap the parsing of one object, and record a fault if the object is malformed."""
        try:
            yield
        except MALFORMED_ERRORS as error:
            self.faults.append(f"{where}: {describe_error(error)}")


def describe_error(error: Exception) -> str:
    """Word a parsing error for users. A KeyError's own text is only the missing key."""
    return f"it lacks {error}" if isinstance(error, KeyError) else str(error)


def class_name(value: object) -> str:
    """Convert a JSON value to a class name. A null gives an empty name, and not `None`."""
    return "" if value is None else str(value)
