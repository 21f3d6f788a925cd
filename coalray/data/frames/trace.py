"""What a model records of each photo that it has seen, to recognise the film that it came from."""

import base64
from collections.abc import Iterable
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field

from coalray.data.splits.sequences import place_in_video

if TYPE_CHECKING:
    from coalray.data.photo import Photo


class Trace(BaseModel):
    thumbnail: str
    """The bytes of the photo's tiny grey version, in base 64."""
    place: tuple[str, float] | None = Field(default=None, exclude_if=lambda place: not place)
    """The tag of its video and its seconds into that, if its name gives them."""

    @classmethod
    def of(cls, path: str, thumbnail: NDArray[np.uint8]) -> Self:
        encoded = base64.b64encode(thumbnail.tobytes()).decode()
        return cls(thumbnail=encoded, place=place_in_video(path))

    @property
    def grey_levels(self) -> NDArray[np.uint8]:
        return np.frombuffer(base64.b64decode(self.thumbnail), np.uint8)


def traces_of(photos: Iterable["Photo"]) -> dict[str, Trace]:
    return {photo.pixels: Trace.of(photo.path, photo.thumbnail) for photo in photos}
