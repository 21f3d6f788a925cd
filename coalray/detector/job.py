"""One detector, from shards to its finished folder."""

import math
import statistics
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice

import torch
from pydantic import TypeAdapter

from coalray.config.settings import DetectorSettings
from coalray.data.detections import Detections
from coalray.data.shards import Shards
from coalray.detector.export import export
from coalray.detector.image_cache import ImageCache
from coalray.detector.models.tmrc_ssd.network import TMRCSSD
from coalray.detector.training import DetectorTraining
from coalray.evaluation.coco import SCORING_CONFIDENCE, Evaluation
from coalray.evaluation.scores import Scores
from coalray.inference.card import ONNX, ModelCard
from coalray.inference.detector import Detector
from coalray.inference.preprocessing import Preprocessing
from coalray.store.folder import Folder
from coalray.store.manifest import write_files
from coalray.store.snapshots import Snapshot, snapshot
from coalray.training.distributed import DistributedContext
from coalray.training.history import Trained, TrainingRecord
from coalray.training.job import Job
from coalray.training.pretrained import load_weights

_FOUND = "val-detections.json"
DETECTIONS = TypeAdapter(list[Detections])


class DetectorManifest(Trained):
    settings: Snapshot
    val: Scores


@dataclass(frozen=True)
class DetectorJob(Job[DetectorTraining]):
    dataset: Shards
    synthetic: Shards | None
    classes: list[str]
    preprocessing: Preprocessing
    backbone: Folder | None
    """Where the pretrained weights lie."""
    settings: DetectorSettings
    seed: int

    @property
    def batch(self) -> int:
        return self.settings.batch

    @property
    def model(self) -> Folder:
        return self.folder / "model"

    def prepare(self, distributed: DistributedContext) -> DetectorTraining:
        def bank(shards: Shards) -> ImageCache:
            photos, balance = shards.samples("train"), self.settings.balance
            return ImageCache(photos, self.classes, self.preprocessing, balance, distributed.device)

        weights = load_weights(self.backbone)
        torch.manual_seed(self.seed)
        network = TMRCSSD(self.settings, len(self.classes), self.preprocessing.size, weights)
        synthetic = bank(self.synthetic) if self.synthetic else None
        return DetectorTraining(
            self.settings, network, bank(self.dataset), synthetic, self.seed, distributed
        )

    def finish(self, training: DetectorTraining, record: TrainingRecord) -> None:
        """Scores come from the exported model, through the code that serves it."""
        examples = [sample.image for sample in islice(self.dataset.samples("val"), 2)]
        card = export(
            training.model, self.settings, self.classes, self.preprocessing, examples, self.model
        )
        detector = Detector(card, card.read(self.model, ONNX), torch.get_num_threads())
        found = [detector.detect(s.image, SCORING_CONFIDENCE) for s in self.dataset.samples("val")]
        evaluation = self._against_validation(found, card)
        card.calibration = evaluation.calibration()
        evaluation.thresholds = card.thresholds = card.calibration.balanced()
        card.scores["val"] = evaluation.scores()
        card.save(self.model)
        DetectorManifest(
            files=write_files(self.folder, {_FOUND: DETECTIONS.dump_json(found)}),
            settings=snapshot(self.settings),
            val=card.scores["val"],
            training=record,
        ).save(self.folder)

    def validation(self) -> Evaluation:
        """Of the finished detector."""
        found = DetectorManifest.load(self.folder).read(self.folder, _FOUND)
        return self._against_validation(DETECTIONS.validate_json(found), ModelCard.load(self.model))

    def _against_validation(self, found: list[Detections], card: ModelCard) -> Evaluation:
        truth = [sample.instances for sample in self.dataset.samples("val")]
        return Evaluation(truth, found, card.thresholds)


def preprocessing_for(
    photos: Iterable[tuple[int, int]], settings: DetectorSettings
) -> Preprocessing:
    """The network's input, for training photos of these widths and heights."""
    if not settings.keep_shape:
        return Preprocessing(width=settings.size, height=settings.size, fit="stretch")
    stretch = math.sqrt(statistics.median(width / height for width, height in photos))
    width, height = (16 * max(4, round(settings.size * s / 16)) for s in (stretch, 1 / stretch))
    return Preprocessing(width=width, height=height, fit="pad")
