"""Building a pretrained timm model, as a whole classifier or as a source of feature maps."""

import logging
from collections.abc import Sequence
from typing import Any

import safetensors.torch
from torch import Tensor

from coalray.errors import UserError
from coalray.store.folder import Folder
from coalray.training.downloads import FILE

Weights = dict[str, Tensor]

_INDEX_OF_STRIDE = {4: -4, 8: -3, 16: -2, 32: -1}
"""The indices count from the last map, since some networks have one more at stride 2."""


def load_weights(folder: Folder | None) -> Weights | None:
    try:
        return safetensors.torch.load(folder.read(FILE)) if folder else None
    except safetensors.SafetensorError as error:
        raise UserError(
            f"The pretrained weights are damaged ({error}). Fetch them again."
        ) from error


def classifier(name: str, weights: Weights | None, **options: Any) -> Any:
    import timm  # It takes seconds to import, and the papers' own networks do not need it.

    if not timm.is_model(name):
        raise UserError(f"timm has no model named {name}. Try resnet18.a1_in1k.")
    overlay = {"state_dict": weights}
    return timm.create_model(name, weights is not None, pretrained_cfg_overlay=overlay, **options)


def feature_network(name: str, weights: Weights | None, strides: Sequence[int]) -> Any:
    """Build a network that gives a map at each of the strides, which may be 4, 8, 16 and 32."""
    indices = tuple(_INDEX_OF_STRIDE[stride] for stride in strides)
    logging.getLogger("timm").setLevel(logging.ERROR)  # It would list the unused weights.
    network = classifier(name, weights, features_only=True, out_indices=indices)
    found = network.feature_info.reduction()
    if found != list(strides):
        raise UserError(
            f"{name} has maps at strides {found}, not {list(strides)}. Choose a convolutional "
            "network, such as resnet18.a1_in1k."
        )
    return network
