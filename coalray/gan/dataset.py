"""A generator's training images, made from the training photos."""

import math
import statistics
import tempfile
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from coalray.data.images import decode
from coalray.data.sample import Instance, Sample
from coalray.data.shards import Shards
from coalray.gan.crops import cut_out, facing_one_way, pose_of, spine_of
from coalray.gan.models.conditioning import ClassNames
from coalray.gan.models.growth import MAX_ELONGATION
from coalray.gan.spec import GeneratorSpec
from coalray.gan.spines import Spine
from coalray.training.process import fits_on_gpu

_MEASURED_OBJECTS = 200
"""The shape of a class's images is chosen from its first objects, up to this many."""


class Classes(NamedTuple):
    """The classes of a training set's images."""

    names: ClassNames
    labels: Tensor
    """(N,), on the host: the index in `names` of each image's class."""


class GanDataset(NamedTuple):
    images: Tensor
    """(N, 3 or 4, height, width), uint8."""
    aspects: list[float]
    """The height of each example divided by its width, before it was resized."""
    classes: Classes


def load_dataset(spec: GeneratorSpec, shards: Shards, side: int) -> GanDataset:
    """Keep the examples in a memory-mapped file, so that a large set cannot exhaust the memory.

    Each has `side` x `side` pixels, in a square or, for a `shaped` spec, in its class's shape.
    """
    elongation = _elongation(spec, shards.samples("train")) if spec.shaped else 1
    width, height = side * elongation, side // elongation
    aspects, labels = [], []
    with tempfile.TemporaryFile() as file:
        for image, aspect, name in _examples(spec, shards.samples("train"), (width, height)):
            file.write(image.tobytes())
            aspects.append(aspect)
            labels.append(spec.classes.index(name))
        file.flush()
        mapped = np.memmap(file, np.uint8, "r+")
    images = torch.from_numpy(mapped).view(len(aspects), height, width, spec.channels)
    return GanDataset(images.movedim(-1, 1), aspects, Classes(spec.classes, torch.tensor(labels)))


def on_device_if_room(images: Tensor, device: torch.device) -> Tensor:
    return images.to(device) if fits_on_gpu(images.nbytes, device) else images


def sample_examples(
    images: Tensor, labels: Tensor, count: int, random: torch.Generator
) -> tuple[Tensor, Tensor]:
    """Draw images and their labels onto the device of `random`, without waiting for it."""
    device = random.device
    if device.type == "cpu":
        chosen = torch.randint(len(images), (count,), generator=random)
        return images[chosen], labels[chosen]
    # The host chooses in either case, so that a training resumes alike on a smaller GPU.
    on_host = torch.Generator().manual_seed(random.initial_seed())
    chosen = torch.randint(len(images), (count,), generator=on_host)
    batch = images[_send(chosen, device)] if images.is_cuda else _send(images[chosen], device)
    return batch, _send(labels[chosen], device)


def _send(tensor: Tensor, device: torch.device) -> Tensor:
    """Start a copy to a GPU. Only from pinned memory does it overlap with the host's work."""
    return tensor.pin_memory().to(device, non_blocking=True)


def _examples(
    spec: GeneratorSpec, samples: Iterable[Sample], size: tuple[int, int]
) -> Iterator[tuple[Image.Image, float, str | None]]:
    """Yield whole photos, or objects in the standard pose, each with its aspect and its class."""
    for sample in samples:
        if not spec.examples_in(sample):
            continue
        photo = decode(sample.image)
        if spec.kind == "scene":
            resized = photo.resize(size, Image.Resampling.BICUBIC)
            yield resized, photo.height / photo.width, spec.label
            continue
        for instance in spec.objects_in(sample):
            spine, aspect = _shape(spec, instance)
            crop = cut_out(photo, instance, size, spec.outlined, spine)
            yield facing_one_way(crop), aspect, instance.label


def _shape(spec: GeneratorSpec, instance: Instance) -> tuple[Spine | None, float]:
    """Return the line to straighten an object along, if any, and its breadth over its length."""
    spine = spine_of(instance) if spec.shaped and spec.outlined else None
    extent = spine or pose_of(instance, spec.outlined)
    return spine, extent.breadth / extent.length


def _elongation(spec: GeneratorSpec, samples: Iterable[Sample]) -> int:
    """Choose the power of two by which to widen and flatten a square into the median object."""
    instances = (instance for sample in samples for instance in spec.objects_in(sample))
    aspects = [_shape(spec, instance)[1] for instance in islice(instances, _MEASURED_OBJECTS)]
    # Each doubling makes an image twice as wide and half as high, and so quarters its aspect.
    doublings = round(-math.log(statistics.median(aspects), 4))
    return int(min(2**doublings, MAX_ELONGATION))
