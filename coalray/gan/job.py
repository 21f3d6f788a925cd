"""One generator, from shards to its finished folder."""

from dataclasses import dataclass

import numpy as np
import torch

from coalray.config.settings import GeneratorSettings, QualitySettings
from coalray.data.shards import Shards
from coalray.gan.metrics.features import Extractor
from coalray.gan.selection import EvaluatedTraining
from coalray.gan.sheets import Sheets
from coalray.gan.spec import GeneratorSpec
from coalray.gan.stored import CRITICS, GENERATOR, GeneratorManifest
from coalray.store.folder import Folder
from coalray.store.manifest import write_files
from coalray.store.snapshots import snapshot
from coalray.training.checkpoints import serialize
from coalray.training.distributed import DistributedContext
from coalray.training.history import TrainingRecord
from coalray.training.job import Job
from coalray.training.pretrained import load_weights


@dataclass(frozen=True)
class GeneratorJob(Job[EvaluatedTraining]):
    spec: GeneratorSpec
    dataset: Shards
    settings: GeneratorSettings
    quality: QualitySettings
    seed: int
    critic: Folder | None = None
    extractor: Folder | None = None
    """Both where the pretrained weights lie."""
    start: Folder | None = None
    """The folder of the generator that this one starts from."""

    @property
    def batch(self) -> int:
        return self.settings.batch

    @property
    def dependencies(self) -> tuple[str, ...]:
        return (str(self.start),) if self.start else ()

    def prepare(self, distributed: DistributedContext) -> EvaluatedTraining:
        settings, quality = self.settings, self.quality
        examples = list(self.spec.pictures(self.dataset.samples("train"), settings.resolution))
        images = torch.from_numpy(np.stack([np.asarray(picture) for picture, _ in examples]))
        images, weights = images.movedim(-1, 1), load_weights(self.extractor)
        training = EvaluatedTraining(
            settings,
            images,
            self.seed,
            distributed,
            load_weights(self.critic),
            quality=quality,
            extractor=Extractor(quality.extractor, quality.side, weights, distributed.device),
            sheets=Sheets(images, [aspect for _, aspect in examples]),
        )
        if self.start:
            earlier = GeneratorManifest.load(self.start)
            training.start_from(*(earlier.weights(self.start, n) for n in (GENERATOR, CRITICS)))
        return training

    def finish(self, training: EvaluatedTraining, record: TrainingRecord) -> None:
        images, judge, sheets = training.final_samples(), training.judge, training.sheets
        files = {
            GENERATOR: serialize(training.best.generator.state_dict()),
            CRITICS: serialize(training.best.critics.state_dict()),
            "samples.png": sheets.samples(images),
            "real.png": sheets.real(),
            "closest.png": sheets.closest_pairs(images, judge.nearest(images)),
        }
        GeneratorManifest(
            files=write_files(self.folder, files),
            spec=self.spec,
            settings=snapshot(self.settings),
            examples=len(training.images),
            kept_step=int(training.best.step),
            quality=judge(images),
            training=record,
        ).save(self.folder)
