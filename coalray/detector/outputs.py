"""What a detector computes for B images, each of which has N candidate boxes."""

from collections.abc import Sequence
from typing import NamedTuple

from torch import Tensor


class RawOutputs(NamedTuple):
    """The values of a head's last layers, which its loss is computed from."""

    box_logits: Tensor
    """(B, N, values): where each candidate lies, in the head's own encoding."""
    class_logits: Tensor
    """(B, N, classes), with one more column in front if the head has a background class."""
    features: Sequence[Tensor] = ()
    """The maps that those layers read, from which a mask head predicts too."""


class DecodedOutputs(NamedTuple):
    """The candidates before NMS. Each field becomes the ONNX output of the same name."""

    boxes: Tensor
    """(B, N, 4): x0, y0, x1, y1 as fractions of the input's width and height."""
    scores: Tensor
    """(B, N, classes): each class's confidence, from 0 to 1."""


class DecodedOutputsWithMasks(NamedTuple):
    """`DecodedOutputs`, and the two further outputs of a network with a BlendMask head."""

    boxes: Tensor
    scores: Tensor
    bases: Tensor
    """(B, K, H/4, W/4): the maps that every mask of an image is blended from."""
    attention: Tensor
    """(B, N, K, M, M): the logits of each basis's weight, across each candidate's box."""


class Losses(NamedTuple):
    """The terms that training adds up. Runs store their loss curves under these names."""

    confidence: Tensor
    localisation: Tensor

    @property
    def total(self) -> Tensor:
        return self.confidence + self.localisation


class LossesWithMask(NamedTuple):
    """`Losses`, and the further term of a network with a mask head."""

    confidence: Tensor
    localisation: Tensor
    mask: Tensor

    @property
    def total(self) -> Tensor:
        return self.confidence + self.localisation + self.mask
