"""A training that evaluates its generator as it goes, and delivers the best one, not the last."""

import copy
import math

import torch
from torch import Tensor, nn

from coalray.config.generator import GeneratorSettings, QualitySettings
from coalray.gan.dataset import GanDataset
from coalray.gan.metrics.evaluator import GanEvaluator
from coalray.gan.metrics.features import FeatureExtractor
from coalray.gan.metrics.quality import UNSOUND_PENALTY
from coalray.gan.models.growth import Growth
from coalray.gan.models.interface import Generator
from coalray.gan.sheets import ContactSheets
from coalray.gan.training import GanTraining
from coalray.training.checkpoints import TrainingState
from coalray.training.distributed import DistributedContext
from coalray.training.history import StepMetrics
from coalray.training.timm_models import Weights

# These are added to the training's seed, whose own numbers have initialised the generator.
_EVALUATION_SEED, _FINAL_SEED, _STATISTICS_SEED = 1, 2, 3


class BestNetworks(nn.Module):
    """A copy of the networks with the lowest score so far. As a module, it is checkpointed."""

    step: Tensor
    score: Tensor

    def __init__(self, generator: Generator, discriminators: nn.Module) -> None:
        super().__init__()
        self.generator = copy.deepcopy(generator)
        self.critics = copy.deepcopy(discriminators)  # Checkpoints store them under this name.
        self.register_buffer("step", torch.tensor(0))
        self.register_buffer("score", torch.tensor(math.inf, dtype=torch.float64))

    @property
    def discriminators(self) -> nn.Module:
        return self.critics

    def keep_if_better(
        self, generator: Generator, discriminators: nn.Module, step: int, score: float
    ) -> None:
        if score < self.score:
            self.generator.load_state_dict(generator.state_dict())
            self.discriminators.load_state_dict(discriminators.state_dict())
            self.step.fill_(step)
            self.score.fill_(score)


class EvaluatedTraining(GanTraining):
    def __init__(
        self,
        settings: GeneratorSettings,
        dataset: GanDataset,
        seed: int,
        distributed: DistributedContext,
        *,
        projection_weights: Weights | None,
        quality: QualitySettings,
        extractor: FeatureExtractor,
    ) -> None:
        super().__init__(
            settings, dataset.images, seed, distributed, projection_weights, dataset.classes
        )
        self.quality, self.aspects = quality, dataset.aspects
        self.sheets = ContactSheets(dataset)
        self.evaluations = quality.reviews
        self.evaluator = GanEvaluator(extractor, self.images, max_references=quality.samples)
        self.best = BestNetworks(self.model, self.discriminators)

    @property
    def state(self) -> TrainingState:
        return {**super().state, "best": self.best}

    @property
    def has_fallback(self) -> bool:
        return bool(self.best.score < UNSOUND_PENALTY)

    def evaluate(self, done: int, steps: float) -> tuple[StepMetrics, bytes]:
        growth, labels = self.architecture.growth_at(done - 1, steps), self.classes.labels
        batch = self.distributed.local_batch_size(self.settings.batch)
        self.model.refresh_statistics(labels, batch, self.seed + _STATISTICS_SEED, growth)
        # Every evaluation uses the same latents, so that only the weights differ.
        seed = self.seed + _EVALUATION_SEED
        images = self.model.draw(self.quality.review_samples, seed, growth, labels)
        quality = self.evaluator.evaluate(images)
        fully_grown = growth == Growth(self.settings.resolution)
        if fully_grown:
            self.best.keep_if_better(self.model, self.discriminators, done, quality.score)
        return quality.metrics, self.sheets.samples(images, "JPEG")

    def final_samples(self) -> Tensor:
        """Sample the best generator with new latents. Those that chose it would flatter it."""
        count, labels = self.quality.samples, self.classes.labels
        return self.best.generator.draw(count, self.seed + _FINAL_SEED, labels=labels)
