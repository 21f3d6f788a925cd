"""A generator's training images, made from the training photos."""

import tempfile
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from coalray.data.images import decode
from coalray.data.sample import Sample
from coalray.gan.crops import cut_out, facing_one_way, pose_of
from coalray.gan.spec import GeneratorSpec

_MAX_GPU_MEMORY_FRACTION = 0.2
"""The images move to a GPU if they take less than this fraction of its free memory."""


class GanDataset(NamedTuple):
    images: Tensor
    """(N, 3 or 4, side, side), uint8."""
    aspects: list[float]
    """The height of each image divided by its width, before it was made square."""


def load_dataset(spec: GeneratorSpec, samples: Iterable[Sample], side: int) -> GanDataset:
    """Keep the examples in a memory-mapped file, so that a large set cannot exhaust the memory."""
    aspects = []
    with tempfile.TemporaryFile() as file:
        for square, aspect in _examples(spec, samples, side):
            file.write(square.tobytes())
            aspects.append(aspect)
        file.flush()
        mapped = np.memmap(file, np.uint8, "r+")
    images = torch.from_numpy(mapped).view(len(aspects), side, side, spec.channels)
    return GanDataset(images.movedim(-1, 1), aspects)


def on_device_if_room(images: Tensor, device: torch.device) -> Tensor:
    if device.type != "cuda":
        return images
    free_bytes, _ = torch.cuda.mem_get_info(device)
    return images.to(device) if images.nbytes < _MAX_GPU_MEMORY_FRACTION * free_bytes else images


def sample_images(images: Tensor, count: int, random: torch.Generator) -> Tensor:
    """Draw images onto the device of `random`, from there or from the host, without waiting."""
    if random.device.type == "cpu":
        return images[torch.randint(len(images), (count,), generator=random)]
    # The host chooses in either case, so that a training resumes alike on a smaller GPU.
    on_host = torch.Generator().manual_seed(random.initial_seed())
    chosen = torch.randint(len(images), (count,), generator=on_host)
    if images.is_cuda:
        return images[_send(chosen, random.device)]
    return _send(images[chosen], random.device)


def _send(tensor: Tensor, device: torch.device) -> Tensor:
    """Start a copy to a GPU. Only from pinned memory does it overlap with the host's work."""
    return tensor.pin_memory().to(device, non_blocking=True)


def _examples(
    spec: GeneratorSpec, samples: Iterable[Sample], side: int
) -> Iterator[tuple[Image.Image, float]]:
    """Yield whole photos, or objects in the standard pose, as squares with their aspects."""
    for sample in samples:
        if not spec.examples_in(sample):
            continue
        photo = decode(sample.image)
        if spec.kind == "scene":
            yield photo.resize((side, side), Image.Resampling.BICUBIC), photo.height / photo.width
            continue
        for instance in spec.objects_in(sample):
            square = facing_one_way(cut_out(photo, instance, side, spec.outlined))
            pose = pose_of(instance, spec.outlined)
            yield square, pose.breadth / pose.length
