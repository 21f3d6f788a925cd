"""The job that trains one detector on shards, exports it and scores it on validation."""

from dataclasses import dataclass, field
from itertools import islice

import safetensors.torch
import torch
from pydantic import TypeAdapter

from coalray.config.detector import DetectorSettings
from coalray.data.detections import Detections
from coalray.data.sample import class_key
from coalray.data.shards import Shards
from coalray.detector.averaging import average_weights
from coalray.detector.data.image_cache import ImageCache
from coalray.detector.data.sampler import ClassBalancedSampler
from coalray.detector.export import export, to_onnx
from coalray.detector.models.build import build_detector
from coalray.detector.models.protocol import DetectorNetwork, as_module
from coalray.detector.setup import DetectorSetup
from coalray.detector.training import DetectorTraining
from coalray.evaluation.coco import SCORING_CONFIDENCE, Evaluation
from coalray.evaluation.scores import Scores
from coalray.inference.card import ONNX, WEIGHTS, ModelCard, SeenPhotos
from coalray.inference.detector import Detector
from coalray.store.folder import Folder
from coalray.store.manifest import write_files
from coalray.store.snapshots import Snapshot, snapshot
from coalray.training.distributed import DistributedContext
from coalray.training.history import Trained, TrainingRecord
from coalray.training.job import Job
from coalray.training.timm_models import load_weights

DETECTIONS = TypeAdapter(list[Detections])
_VAL_DETECTIONS = "val-detections.json"
_EXPORT_CHECK_PHOTOS = 2


class DetectorManifest(Trained):
    settings: Snapshot
    val: Scores
    averaged: bool = False
    """Whether the model is the average of the trained weights and an earlier model's."""


@dataclass(frozen=True)
class DetectorJob(Job[DetectorTraining]):
    dataset: Shards
    synthetic: Shards | None
    classes: list[str]
    setup: DetectorSetup
    backbone: Folder | None
    """The folder of the backbone's pretrained weights, if it has any."""
    settings: DetectorSettings
    seed: int
    start: Folder | None = None
    """The folder of the model that it continues from."""
    average_with: Folder | None = None
    """The folder of a model whose weights are averaged with its own, unless validation is worse."""
    seen: SeenPhotos = field(default_factory=SeenPhotos)
    new_photos: frozenset[str] = frozenset()
    """The ids of the training photos that the model it continues from has not trained on."""

    @property
    def batch(self) -> int:
        return self.settings.batch

    @property
    def model(self) -> Folder:
        return self.folder / "model"

    def prepare(self, distributed: DistributedContext) -> DetectorTraining:
        weights = load_weights(self.backbone)
        torch.manual_seed(self.seed)
        network = build_detector(self.settings, len(self.classes), self.setup.window, weights)
        if self.start:
            self._load_start(network, self.start)
        return DetectorTraining(
            self.settings,
            network,
            real=self._sampler(self.dataset, distributed.device),
            synthetic=self._sampler(self.synthetic, distributed.device) if self.synthetic else None,
            seed=self.seed,
            setup=self.setup,
            distributed=distributed,
        )

    def finish(self, training: DetectorTraining, record: TrainingRecord) -> None:
        """Export the model, then choose its thresholds and score it on validation."""
        network = self._at_input_size(training.ema_network)
        card = self._export(network)
        detections = self._detect(card, card.read(self.model, ONNX))
        average, averaged = self._average(network), False
        if average is not None:
            of_average = self._detect(card, to_onnx(average)[0])
            averaged = self._ap(of_average, card) >= self._ap(detections, card)
            if averaged:
                card, detections = self._export(average), of_average
        evaluation = self._evaluate(detections, card)
        card.calibration = evaluation.calibration()
        card.thresholds = card.calibration.balanced()
        evaluation.thresholds = card.thresholds
        card.scores["val"] = evaluation.scores()
        card.record_seen(self.seen)
        card.save(self.model)
        DetectorManifest(
            files=write_files(self.folder, {_VAL_DETECTIONS: DETECTIONS.dump_json(detections)}),
            settings=snapshot(self.settings),
            val=card.scores["val"],
            averaged=averaged,
            training=record,
        ).save(self.folder)

    def validation(self) -> Evaluation:
        """Evaluate the detections on validation that the finished job stored."""
        return self._evaluate(self.validation_detections(), ModelCard.load(self.model))

    def validation_detections(self) -> list[Detections]:
        stored = DetectorManifest.load(self.folder).read(self.folder, _VAL_DETECTIONS)
        return DETECTIONS.validate_json(stored)

    def _load_start(self, network: DetectorNetwork, start: Folder) -> None:
        """Take another model's weights. Classes are matched by name, and new ones start afresh."""
        card = ModelCard.load(start)
        theirs = {class_key(name): index for index, name in enumerate(card.classes)}
        sources = [theirs.get(class_key(name)) for name in self.classes]
        network.start_from(safetensors.torch.load(card.read(start, WEIGHTS)), sources)

    def _average(self, trained: DetectorNetwork) -> DetectorNetwork | None:
        """Return None if the earlier model has other classes, whose weights do not correspond."""
        if not self.average_with:
            return None
        card = ModelCard.load(self.average_with)
        if list(map(class_key, card.classes)) != list(map(class_key, self.classes)):
            return None
        earlier = safetensors.torch.load(card.read(self.average_with, WEIGHTS))
        return average_weights(trained, earlier)

    def _sampler(self, shards: Shards, device: torch.device) -> ClassBalancedSampler:
        samples, settings = shards.samples("train"), self.settings
        cache = ImageCache(samples, self.classes, self.setup.preprocessing, device, settings.masks)
        return ClassBalancedSampler(
            cache, settings.balance, settings.background_share, self.new_photos
        )

    def _at_input_size(self, trained: DetectorNetwork) -> DetectorNetwork:
        """Rebuild a network that was trained on windows, for the input that it will be served."""
        size = self.setup.preprocessing.input_size
        if size == trained.size:
            return trained
        network = build_detector(
            self.settings, len(self.classes), size, load_weights(self.backbone)
        )
        as_module(network).load_state_dict(as_module(trained).state_dict())
        return network

    def _export(self, network: DetectorNetwork) -> ModelCard:
        examples = islice(self.dataset.samples("val"), _EXPORT_CHECK_PHOTOS)
        return export(
            network,
            self.settings,
            classes=self.classes,
            preprocessing=self.setup.preprocessing,
            examples=[sample.image for sample in examples],
            folder=self.model,
        )

    def _detect(self, card: ModelCard, graph: bytes) -> list[Detections]:
        """Run a graph on the validation photos, through the same code that serves it."""
        detector = Detector(card, graph, torch.get_num_threads())
        return [
            detector.detect(sample.image, SCORING_CONFIDENCE)
            for sample in self.dataset.samples("val")
        ]

    def _ap(self, detections: list[Detections], card: ModelCard) -> float:
        return self._evaluate(detections, card).scores().ap or 0

    def _evaluate(self, detections: list[Detections], card: ModelCard) -> Evaluation:
        truth = [sample.instances for sample in self.dataset.samples("val")]
        return Evaluation(truth, detections, card.thresholds)
