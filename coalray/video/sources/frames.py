"""What a source of video gives: frames, and gaps where frames are missing."""

from typing import Literal, NamedTuple

import av
from PIL import Image


class Frame(NamedTuple):
    time: float
    """Seconds into a recording, or for a camera the monotonic time at which it was taken."""
    picture: Image.Image


class Gap(NamedTuple):
    time: float
    cause: Literal["lost", "damaged", "behind"]
    detail: str


def upright(frame: av.VideoFrame) -> Image.Image:
    picture = Image.fromarray(frame.to_ndarray(format="rgb24"))
    return picture.rotate(frame.rotation, expand=True) if frame.rotation else picture


def describe(error: Exception) -> str:
    """Describe an error without its full text, which holds the address and so its password."""
    if isinstance(error, av.ExitError):
        return "no frame comes"
    return getattr(error, "strerror", None) or "it holds no video"
