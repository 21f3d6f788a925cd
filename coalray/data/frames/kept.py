"""The frames that a run has chosen from a film and stored, whether clear or unlabelled."""

import base64

import numpy as np
from pydantic import BaseModel

from coalray.data.photo import Photo
from coalray.data.sample import Split
from coalray.store.manifest import Manifest


class KeptFrame(BaseModel):
    file: str
    source: str = ""
    """A photo's own path within the film. A video's frame has no other name than `file`."""
    width: int
    height: int
    pixels: str
    """Its fingerprint, by which a model's card records having seen it."""
    thumbnail: str
    """The thumbnail's bytes, in base 64."""
    split: Split
    fired: float | None = None
    """The confidence with which the live model fired on it when it was chosen, if it did."""


class KeptFrames(Manifest):
    frames: list[KeptFrame]

    def photos(self, name: str, folder_index: int) -> list[Photo]:
        """List the frames as photos without labels, which lie in the subfolder `name`."""
        return [
            Photo(
                # With no folder's prefix, a frame keeps its name when another DATA folder is added.
                path=f"{name}/{frame.file}",
                folder_index=folder_index,
                label_file=f"{name}/{self.FILE}",
                embedded=False,
                checksum=self.files[frame.file],
                width=frame.width,
                height=frame.height,
                pixels=frame.pixels,
                thumbnail=np.frombuffer(base64.b64decode(frame.thumbnail), np.uint8),
                instances=(),
                category=None,
                split=frame.split,
            )
            for frame in self.frames
        ]
