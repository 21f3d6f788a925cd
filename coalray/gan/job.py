"""One generator, from shards to its finished folder."""

from dataclasses import dataclass

import numpy as np
import safetensors.torch
import torch
from PIL import Image

from coalray.config.settings import GeneratorSettings
from coalray.data.drawing import sheet
from coalray.data.images import encode
from coalray.data.manifest import store
from coalray.data.shards import Shards
from coalray.data.storage import Folder
from coalray.gan.crops import pose_of
from coalray.gan.generator import Generator
from coalray.gan.subjects import Subject
from coalray.gan.training import GanTraining
from coalray.training.checkpoints import serialize
from coalray.training.job import Job
from coalray.training.pretrained import load_weights
from coalray.training.record import Trained, TrainingRecord
from coalray.training.replica import Replica

WEIGHTS = "generator.safetensors"
_SHEET_COLUMNS, _SHEET_ROWS = 8, 6
_CHUNK = 8


class GeneratorManifest(Trained):
    subject: Subject
    settings: GeneratorSettings
    examples: int


@dataclass(frozen=True)
class GeneratorJob(Job[GanTraining]):
    subject: Subject
    dataset: Shards
    critic: Folder | None
    """Where the feature critic's pretrained weights lie."""
    settings: GeneratorSettings
    seed: int

    @property
    def batch(self) -> int:
        return self.settings.batch

    def prepare(self, replica: Replica) -> GanTraining:
        pictures = self.subject.pictures(self.dataset.samples("train"), self.settings.resolution)
        images = torch.from_numpy(np.stack([np.asarray(picture) for picture in pictures]))
        weights = load_weights(self.critic)
        return GanTraining(self.settings, images.movedim(-1, 1), self.seed, replica, weights)

    def finish(self, training: GanTraining, record: TrainingRecord) -> None:
        count, aspects = _SHEET_COLUMNS * _SHEET_ROWS, self._aspects()
        shown = np.linspace(0, len(aspects) - 1, min(count, len(aspects))).astype(int)
        real = [Image.fromarray(training.images[i].movedim(0, -1).cpu().numpy()) for i in shown]
        shapes = [aspects[index] for index in shown]
        # Not the seed itself: z would repeat the numbers that the mapping network started from.
        drawn = draw(training.model, count, self.seed + 1)
        files = {
            WEIGHTS: serialize(training.model.state_dict()),
            "samples.png": _sheet(drawn, shapes),
            "real.png": _sheet(real, shapes),
        }
        GeneratorManifest(
            files=store(self.folder, files),
            subject=self.subject,
            settings=self.settings,
            examples=len(training.images),
            training=record,
        ).save(self.folder)

    def _aspects(self) -> list[float]:
        """Height over width of each training image, before it was made square."""
        aspects = []
        for sample in self.dataset.samples("train"):
            if self.subject.kind == "scene":
                aspects += [sample.height / sample.width] * self.subject.examples_in(sample)
            else:
                poses = [pose_of(o, self.subject.outlined) for o in self.subject.objects_in(sample)]
                aspects += [pose.breadth / pose.length for pose in poses]
        return aspects


def _sheet(pictures: list[Image.Image], aspects: list[float]) -> bytes:
    side = min(256, max(128, pictures[0].width))
    shaped = [
        picture.resize((side, max(8, round(side * aspects[index % len(aspects)]))))
        for index, picture in enumerate(pictures)
    ]
    return encode(sheet(shaped, _SHEET_COLUMNS, (side, side)), "PNG")


def load_generator(folder: Folder) -> tuple[Subject, Generator]:
    manifest = GeneratorManifest.load(folder)
    generator = Generator(manifest.settings, 4 if manifest.subject.outlined else 3)
    generator.load_state_dict(safetensors.torch.load(manifest.read(folder, WEIGHTS)))
    return manifest.subject, generator.eval()


def draw(generator: Generator, count: int, seed: int) -> list[Image.Image]:
    random = torch.Generator(generator.synthesis.constant.device).manual_seed(seed)
    pictures = []
    for start in range(0, count, _CHUNK):
        images = generator.draw(min(_CHUNK, count - start), random)
        pictures += [Image.fromarray(pixels) for pixels in images.movedim(1, -1).cpu().numpy()]
    return pictures
