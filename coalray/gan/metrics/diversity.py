"""How varied generated images are, relative to real ones. A low value means mode collapse."""

import torch
from torch import Tensor


def diversity(samples: Tensor, real: Tensor) -> float:
    """Divide the spacing of the samples' feature vectors by that of the real images'."""
    # Neighbours lie nearer in a larger set, so both are cut into sets of the same size.
    set_size = min(len(samples), len(real))
    return _spacing(samples, set_size) / max(_spacing(real, set_size), 1e-9)


def _spacing(vectors: Tensor, set_size: int) -> float:
    """Find the median distance from a vector to its nearest neighbour within its set."""
    set_count = len(vectors) // set_size
    sets = vectors[: set_count * set_size].double().unflatten(0, (set_count, set_size))
    nearest = torch.cdist(sets, sets).kthvalue(2).values  # The nearest of all is the vector itself.
    return nearest.median().item()
