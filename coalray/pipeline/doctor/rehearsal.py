"""Real trainings on random images, with random weights in place of pretrained ones."""

import tempfile

import numpy as np
import torch
from PIL import Image

from coalray.config.detector import DetectorSettings
from coalray.config.generator import GeneratorSettings
from coalray.data.images import encode
from coalray.data.sample import Instance, Sample
from coalray.data.shards import ShardManifest, Shards, checksums, write_shards
from coalray.detector.job import DetectorJob
from coalray.detector.setup import set_up
from coalray.detector.training import DetectorTraining
from coalray.gan.training import GanTraining
from coalray.store.address import open_folder
from coalray.training.distributed import DistributedContext

_EXAMPLES = 16
_RGBA = 4
_CLASSES = "iron", "wood"
_PHOTO_SIZE = 640, 480
_BLOTCHES = 12, 16
_OBJECTS_PER_PHOTO = 3
_OBJECT_SIDES = 30, 120


def generator_training(settings: GeneratorSettings, distributed: DistributedContext) -> GanTraining:
    shape = _EXAMPLES, settings.resolution, settings.resolution, _RGBA
    pixels = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
    return GanTraining(settings, torch.from_numpy(pixels).movedim(-1, 1), 0, distributed)


def detector_training(
    settings: DetectorSettings, distributed: DistributedContext
) -> DetectorTraining:
    photos = [_photo(number) for number in range(_EXAMPLES)]
    setup = set_up(photos, settings)
    with tempfile.TemporaryDirectory() as path:
        folder = open_folder(path)
        shards = write_shards(folder, "train", photos)
        ShardManifest(files=checksums(shards), classes=list(_CLASSES), shards=shards).save(folder)
        job = DetectorJob(
            title="rehearsal",
            folder=folder,
            dataset=Shards(folder),
            synthetic=None,
            classes=list(_CLASSES),
            setup=setup,
            backbone=None,
            settings=settings.model_copy(update={"masks": setup.masks}),
            seed=0,
        )
        return job.prepare(distributed)


def _photo(number: int) -> Sample:
    """Make a photo of blotches, with outlined objects at random places."""
    random = np.random.default_rng(number)
    blotches = Image.fromarray(random.integers(256, size=(*_BLOTCHES, 3), dtype=np.uint8))
    instances = []
    for index in range(_OBJECTS_PER_PHOTO):
        size = random.uniform(*_OBJECT_SIDES, size=2)
        corner = random.uniform(0, _PHOTO_SIZE - size)
        x0, y0, x1, y1 = np.concatenate([corner, corner + size]).tolist()
        triangle = x0, y0, x1, y0, x0, y1
        instances.append(Instance(_CLASSES[index % len(_CLASSES)], (x0, y0, x1, y1), (triangle,)))
    width, height = _PHOTO_SIZE
    image = encode(blotches.resize(_PHOTO_SIZE))
    return Sample(str(number), image, width, height, "train", tuple(instances))
