"""A generator's training images, made from the training photos."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from coalray.data.images import decode
from coalray.data.sample import Sample
from coalray.gan.crops import cut_out, facing_one_way, pose_of
from coalray.gan.spec import GeneratorSpec


class GanDataset(NamedTuple):
    images: Tensor
    """(N, 3 or 4, side, side), uint8."""
    aspects: list[float]
    """The height of each image divided by its width, before it was made square."""


def load_dataset(spec: GeneratorSpec, samples: Iterable[Sample], side: int) -> GanDataset:
    """Make a square image of each example: a whole photo, or an object in the standard pose."""
    squares, aspects = [], []
    for sample in samples:
        if not spec.examples_in(sample):
            continue
        photo = decode(sample.image)
        if spec.kind == "scene":
            squares.append(photo.resize((side, side), Image.Resampling.BICUBIC))
            aspects.append(photo.height / photo.width)
            continue
        for instance in spec.objects_in(sample):
            squares.append(facing_one_way(cut_out(photo, instance, side, spec.outlined)))
            pose = pose_of(instance, spec.outlined)
            aspects.append(pose.breadth / pose.length)
    images = torch.from_numpy(np.stack([np.asarray(square) for square in squares]))
    return GanDataset(images.movedim(-1, 1), aspects)
