"""Training that is judged as it goes, and keeps its best generator and not its last."""

import copy
import math
import time

import torch
from torch import Tensor, nn

from coalray.config.settings import GeneratorSettings, QualitySettings
from coalray.gan.metrics.evaluator import GanEvaluator
from coalray.gan.metrics.features import Extractor
from coalray.gan.metrics.quality import UNSOUND, Quality
from coalray.gan.models.stylegan_dsad.generator import Generator
from coalray.gan.models.stylegan_dsad.growth import Growth, growth_at
from coalray.gan.sheets import Sheets
from coalray.gan.training import GanTraining
from coalray.training.checkpoints import TrainingState
from coalray.training.distributed import DistributedContext
from coalray.training.history import StepMetrics
from coalray.training.pretrained import Weights


class Best(nn.Module):
    step: Tensor
    score: Tensor

    def __init__(self, generator: Generator, critics: nn.Module) -> None:
        super().__init__()
        self.generator, self.critics = copy.deepcopy(generator), copy.deepcopy(critics)
        self.register_buffer("step", torch.tensor(0))
        self.register_buffer("score", torch.tensor(math.inf, dtype=torch.float64))

    def offer(self, generator: Generator, critics: nn.Module, step: int, quality: Quality) -> None:
        if quality.score < self.score:
            self.generator.load_state_dict(generator.state_dict())
            self.critics.load_state_dict(critics.state_dict())
            self.step.fill_(step)
            self.score.fill_(quality.score)


class EvaluatedTraining(GanTraining):
    def __init__(
        self,
        settings: GeneratorSettings,
        images: Tensor,
        seed: int,
        distributed: DistributedContext,
        critic_weights: Weights | None,
        *,
        quality: QualitySettings,
        extractor: Extractor,
        sheets: Sheets,
    ) -> None:
        super().__init__(settings, images, seed, distributed, critic_weights)
        self.quality, self.evaluations, self.sheets = quality, quality.reviews, sheets
        self.judge = GanEvaluator(extractor, self.images, quality.samples)
        self.best = Best(self.model, self.critics)

    @property
    def state(self) -> TrainingState:
        return {**super().state, "best": self.best}

    @property
    def has_fallback(self) -> bool:
        return bool(self.best.score < UNSOUND)

    def evaluate(self, done: int) -> tuple[StepMetrics, bytes]:
        growth = growth_at(done - 1, self.settings)
        # The same latents every time, so that reviews differ only by the weights. Not the seed
        # itself: z would repeat the numbers that the mapping network started from.
        images = self.model.draw(self.quality.review_samples, self.seed + 1, growth)
        quality = self.judge(images)
        if growth == Growth(self.settings.resolution):
            self.best.offer(self.model, self.critics, done, quality)
        return quality.point, self.sheets.samples(images, "JPEG")

    def final_samples(self) -> Tensor:
        """From latents that took no part in the choice, which would flatter it."""
        return self.best.generator.draw(self.quality.samples, self.seed + 2)

    def time_evaluations(self) -> float:
        started = time.perf_counter()
        self.evaluate(self.steps)
        final = self.quality.samples / self.quality.review_samples
        return (time.perf_counter() - started) * (self.evaluations + final)
