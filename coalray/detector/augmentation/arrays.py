"""Stacking NumPy arrays of unequal length, and sending arrays to the training device."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor


def stack_padded(arrays: Sequence[NDArray[np.number]]) -> NDArray[np.float64]:
    """Stack arrays after padding them with rows of zeros. Each gets at least one row."""
    longest = max(len(array) for array in arrays)
    stacked = np.zeros((len(arrays), max(1, longest), *arrays[0].shape[1:]))
    for index, array in enumerate(arrays):
        stacked[index, : len(array)] = array
    return stacked


def to_device(values: NDArray[np.float64], device: torch.device) -> Tensor:
    return torch.from_numpy(values).float().to(device, non_blocking=True)
