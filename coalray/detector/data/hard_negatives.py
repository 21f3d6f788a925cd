"""Hard negative mining (Sung and Poggio, 1998): finding the background that the detector fires on.

A few times in a training, the detector looks over windows of the training photos. The sampler then
shows it the places of its stray boxes more often.
"""

from collections.abc import Iterator

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from coalray.detector.augmentation.affine import Affine, warp
from coalray.detector.data.image_labels import ImageLabels
from coalray.detector.data.sampler import ClassBalancedSampler, Place
from coalray.detector.models.protocol import DetectorNetwork
from coalray.evaluation.strays import STRAY_FRACTION

_ROUND_FRACTIONS = 0.25, 0.45, 0.65, 0.8
"""Mining happens after each of these fractions of the training."""
_MINED_PER_TRAINED = 0.12
"""A round looks at so many windows for each one trained on since the last, for 3% of the time."""
_BATCH = 16
_CAPACITY = 512
"""The most places that are kept."""
_CANDIDATES = 30
"""A stray box is sought among this many of a window's most confident boxes."""
_MIN_CONFIDENCE = 0.1
_FADING = 0.5
"""Each round multiplies the weights of the earlier rounds' places by this."""


class HardNegatives(nn.Module):
    """The places found so far. It is a module only so that checkpoints hold it."""

    table: Tensor
    """Rows of a weight, an image's index and a box, the heaviest first. Unused rows are zero."""
    progress: Tensor
    """The number of rounds so far, and the step of the last."""

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("table", torch.zeros(_CAPACITY, 6, dtype=torch.float64))
        self.register_buffer("progress", torch.zeros(2, dtype=torch.int64))

    @property
    def places(self) -> list[Place]:
        rows = self.table.numpy()
        return [Place(int(row[1]), row[2:], row[0]) for row in rows[rows[:, 0] > 0]]

    def windows_due(self, step: int, steps: float, batch: int) -> int:
        """Return how many windows to mine before this step. For most steps that is none."""
        rounds, last_step = self.progress.tolist()
        if rounds == len(_ROUND_FRACTIONS) or step < _ROUND_FRACTIONS[rounds] * steps:
            return 0
        return max(1, round(_MINED_PER_TRAINED * batch * (step - last_step)))

    @torch.no_grad()
    def mine(
        self,
        network: DetectorNetwork,
        sampler: ClassBalancedSampler,
        windows: int,
        step: int,
        random: np.random.Generator,
    ) -> None:
        """Add the most confident stray box of each of so many random windows."""
        self.table[:, 0] *= _FADING
        rows = list(self.table.numpy())
        for start in range(0, windows, _BATCH):
            places = sampler.background_places(min(_BATCH, windows - start), random)
            for stray in _stray_boxes(network, sampler, places):
                rows.append(np.array([stray.weight, stray.image, *stray.focus]))
        rows.sort(key=lambda row: -row[0])
        self.table.copy_(torch.from_numpy(np.array(rows[:_CAPACITY])))
        self.progress.copy_(torch.tensor([int(self.progress[0]) + 1, step]))


def _stray_boxes(
    network: DetectorNetwork, sampler: ClassBalancedSampler, places: list[Place]
) -> Iterator[Place]:
    """Yield the most confident stray box around each place, with its confidence as its weight."""
    size = np.array(network.size)
    samples = [sampler.sample_at(place) for place in places]
    filled = np.array([sample.labels.filled for sample in samples])
    margins = np.minimum(size, filled) / 2
    centres = np.array([place.focus[:2] for place in places]).clip(margins, filled - margins)
    unchanged = Affine(np.tile(np.eye(2), (len(places), 1, 1)), centres)
    outputs = network.detect(warp(samples, unchanged, network.size, sampler.cache.device))

    confidences, indices = outputs.scores.amax(dim=2).topk(_CANDIDATES, dim=1)
    fractions = outputs.boxes.take_along_dim(indices[..., None], dim=1).cpu().numpy()
    boxes = (fractions - 0.5) * np.tile(size, 2) + np.tile(centres, 2)[:, None]
    for place, own, scores in zip(places, boxes, confidences.cpu().numpy(), strict=True):
        strays = _is_stray(own, sampler.cache.labels[place.image]) & (scores >= _MIN_CONFIDENCE)
        if strays.any():
            best = strays.argmax()
            yield Place(place.image, own[best], scores[best])


def _is_stray(boxes: NDArray[np.float64], labels: ImageLabels) -> NDArray[np.bool_]:
    """Say which boxes lie almost wholly off every object and ignored region."""
    top_left = np.maximum(boxes[:, None, :2], labels.outlines.min(axis=1))
    bottom_right = np.minimum(boxes[:, None, 2:], labels.outlines.max(axis=1))
    covered = (bottom_right - top_left).clip(min=0).prod(axis=2).max(axis=1, initial=0)
    areas = (boxes[:, 2:] - boxes[:, :2]).prod(axis=1)
    return np.asarray(covered < STRAY_FRACTION * areas)
