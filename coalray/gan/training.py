"""One step of adversarial training, for any architecture."""

from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn

from coalray.config.generator import GeneratorSettings
from coalray.gan.dataset import Classes, on_device_if_room, sample_examples
from coalray.gan.losses.ada import ADA
from coalray.gan.losses.adversarial import (
    R1,
    AdversarialLoss,
    DiscriminatorScores,
    ScoreFunction,
    WganGp,
)
from coalray.gan.losses.energy_distance import EnergyDistance, descriptors
from coalray.gan.losses.projected_discriminator import ProjectedDiscriminator
from coalray.gan.models.build import build_architecture
from coalray.gan.models.conditioning import ClassNames, for_classes
from coalray.gan.models.growth import Growth, as_grown, elongation_of
from coalray.gan.models.interface import Generator, ParameterGroup
from coalray.training.checkpoints import TrainingState
from coalray.training.cuda_graphs import GraphedStep
from coalray.training.distributed import DistributedContext
from coalray.training.ema import EMA
from coalray.training.loop import Training
from coalray.training.timm_models import Weights

_REFERENCE_IMAGES = 256
"""How many real images the energy distance compares a batch with."""
_STATISTICS_IMAGES = 64
"""How many of those the projected discriminator standardises its features by."""
_DESCRIBED_AT_ONCE = 32
_PROJECTED_LOSS_WEIGHT = 5
_PROJECTED_LEARNING_RATE = 0.002
_FINAL_RATE_FRACTION = 0.05
"""The learning rates decay to this fraction of their settings over the last `settle_share`."""
_ONE_CLASS = (None,)


class _Batch(NamedTuple):
    """A step's images, and their maps in the projected discriminator if there is one."""

    real: Tensor
    fake: Tensor
    real_features: list[Tensor]
    fake_features: list[Tensor]


class GanTraining(Training):
    def __init__(
        self,
        settings: GeneratorSettings,
        images: Tensor,
        seed: int,
        distributed: DistributedContext,
        projection_weights: Weights | None = None,
        classes: Classes | None = None,
    ) -> None:
        """Build the networks for uint8 `images` of shape (N, 3 or 4, height, width).

        `projection_weights` are those of the projected discriminator's pretrained network. Without
        `classes`, all the images are of one class.
        """
        device, channels = distributed.device, images.shape[1]
        self.settings, self.seed, self.distributed = settings, seed, distributed
        self.steps = settings.steps
        self.images = on_device_if_room(images, device)
        self.classes = classes or Classes(_ONE_CLASS, torch.zeros(len(images), dtype=torch.long))
        mixed_precision = settings.mixed_precision and distributed.has_bfloat16
        # On a CPU, only the projected discriminator's frozen network runs in bfloat16.
        self.bfloat16 = mixed_precision and device.type == "cuda"

        torch.manual_seed(seed)
        self.architecture = build_architecture(settings)
        elongation, class_count = elongation_of(images), len(self.classes.names)
        self.generator = self.architecture.generator(channels, elongation, class_count).to(device)
        self.discriminator = self.architecture.discriminator(channels, class_count).to(device)
        self.ema = EMA(self.generator, settings.average_share)
        if settings.compile:
            # The discriminator is left out, because compiled code cannot be differentiated twice.
            for part in self.generator.compilable_parts():
                part.compile(dynamic=False)

        self.loss: AdversarialLoss = R1() if settings.loss == "r1" else WganGp()
        self.ada = ADA(settings.augment_cap, examples=len(images), batch=settings.batch).to(device)
        references = self._reference_images()
        groups = [ParameterGroup(self.discriminator, settings.lr_discriminator)]
        self.projected = None
        if settings.feature_critic:
            self.projected = ProjectedDiscriminator(
                settings.feature_critic,
                projection_weights,
                references[:_STATISTICS_IMAGES],
                bfloat16=mixed_precision,
            )
            groups.append(ParameterGroup(self.projected.heads, _PROJECTED_LEARNING_RATE))
        self.energy_distance = EnergyDistance(self._describe(references))

        self.discriminators = nn.ModuleList(group.module for group in groups)
        self.discriminator_optimizer = _adam(groups)
        self.generator_optimizer = _adam(self.generator.parameter_groups())
        self._random = torch.Generator(device)
        optimizers = self.discriminator_optimizer, self.generator_optimizer
        self._graphed = GraphedStep(distributed, optimizers, self._random)

    @property
    def model(self) -> Generator:
        return self.ema.model

    @property
    def state(self) -> TrainingState:
        return {
            "generator": self.generator,
            "average": self.ema.model,
            "critics": self.discriminators,
            "augmentation": self.ada,
            "energy": self.energy_distance,
            "generator_optimizer": self.generator_optimizer,
            "critic_optimizer": self.discriminator_optimizer,
        }

    def start_from(
        self, generator: Weights, discriminators: Weights, classes: ClassNames = _ONE_CLASS
    ) -> None:
        """Take the weights of a training on these classes.

        A discriminator of another shape starts afresh.
        """
        generator = for_classes(self.generator, generator, classes, self.classes.names)
        discriminators = for_classes(
            self.discriminators, discriminators, classes, self.classes.names
        )
        self.generator.start_from(generator)
        self.ema.model.start_from(generator)
        for index, network in enumerate(self.discriminators):
            own = network.state_dict()
            given = {name: discriminators.get(f"{index}.{name}", torch.empty(0)) for name in own}
            if all(given[name].shape == own[name].shape for name in own):
                network.load_state_dict(given)

    def step(self, step: int, steps: float) -> dict[str, Tensor]:
        self._random.manual_seed(self.distributed.step_seed(self.seed, step))
        self._set_learning_rates(step / steps)
        batch_size = self.distributed.local_batch_size(self.settings.batch)
        growth = self.architecture.growth_at(step, steps)
        penalised = step % self.settings.penalty_every == 0
        losses = self._graphed(
            partial(self._update, growth, penalised),
            self._sample_real(batch_size, self._random),
            variant=(growth, penalised),
        )
        self.ema.update(step)
        return losses

    def _update(
        self, growth: Growth, penalised: bool, real: Tensor, labels: Tensor
    ) -> dict[str, Tensor]:
        """Update the discriminators, and then the generator.

        Each fake takes its real image's label, so that WGAN-GP interpolates within one class.
        """
        random = self._random
        autocast = torch.autocast(random.device.type, torch.bfloat16, enabled=self.bfloat16)
        real = as_grown(real, growth)

        def score(images: Tensor) -> Tensor:
            with autocast:
                return self.discriminator(images, labels, growth)

        # One batch of fakes serves both updates, which saves a pass through the generator.
        with autocast:
            fake = self.generator(labels, random, growth)
        if self.settings.augment_cap:
            real, fake = self.ada(real, random), self.ada(fake, random)
        batch = _Batch(real, fake, self._features(real), self._features(fake))

        discriminator_loss, scores = self._update_discriminators(batch, score, penalised)
        generator_loss = self._update_generator(batch, score)

        losses = {"G": generator_loss, "D": discriminator_loss}
        if self.settings.augment_cap:
            self.ada.adapt(scores, self.distributed)
            losses["augmentation"] = self.ada.p
        return losses

    def _update_discriminators(
        self, batch: _Batch, score: ScoreFunction, penalised: bool
    ) -> tuple[Tensor, DiscriminatorScores]:
        """Return the adversarial term of their loss, and the scores that steer ADA."""
        settings = self.settings
        real, fake = batch.real, batch.fake.detach()
        scores = DiscriminatorScores(real=score(real), fake=score(fake))
        adversarial = self.loss.discriminator(scores)
        total = adversarial
        if penalised:
            # This is lazy regularisation, from StyleGAN2: a rarer penalty weighs that much more.
            epsilon = torch.rand(len(real), generator=self._random, device=real.device)
            penalty = self.loss.penalty(score, real, fake, epsilon)
            total = total + settings.penalty_weight * settings.penalty_every * penalty
        if self.projected:
            # Its scores steer ADA, because it overfits before the discriminator of pixels does.
            hinge, scores = self.projected.discriminator_loss(
                batch.real_features, batch.fake_features
            )
            total = total + hinge
        self.distributed.optimizer_step(total, self.discriminator_optimizer)
        return adversarial.detach(), scores

    def _update_generator(self, batch: _Batch, score: ScoreFunction) -> Tensor:
        """Return the adversarial term of its loss."""
        adversarial = self.loss.generator(score(batch.fake))
        total = adversarial
        if self.projected:
            projected = self.projected.generator_loss(batch.fake_features)
            total = total + _PROJECTED_LOSS_WEIGHT * projected
        if self.settings.energy_weight:
            self.energy_distance.remember(descriptors(batch.real, batch.real_features))
            distance = self.energy_distance(descriptors(batch.fake, batch.fake_features))
            total = total + self.settings.energy_weight * distance
        self.distributed.optimizer_step(total, self.generator_optimizer)
        return adversarial.detach()

    def _set_learning_rates(self, fraction_done: float) -> None:
        factor = 1.0
        if self.settings.settle_share:
            remaining = 1 - fraction_done
            factor = min(1, _FINAL_RATE_FRACTION + remaining / self.settings.settle_share)
        for optimizer in self.generator_optimizer, self.discriminator_optimizer:
            for group in optimizer.param_groups:
                group["lr"] = factor * group["initial_lr"]

    def _sample_real(self, count: int, random: torch.Generator) -> tuple[Tensor, Tensor]:
        images, labels = sample_examples(self.images, self.classes.labels, count, random)
        return (images / 127.5 - 1).contiguous(memory_format=torch.channels_last), labels

    def _reference_images(self) -> Tensor:
        # Checkpoints hold the energy distance's references even if it is off. Two are its minimum.
        needed = self.settings.feature_critic or self.settings.energy_weight
        random = torch.Generator(self.distributed.device).manual_seed(self.seed)
        images, _ = self._sample_real(_REFERENCE_IMAGES if needed else 2, random)
        return images

    def _features(self, images: Tensor) -> list[Tensor]:
        return self.projected.features(images) if self.projected else []

    def _describe(self, images: Tensor) -> list[Tensor]:
        """Compute the energy distance's descriptors of many images, a few at a time."""
        chunks = images.split(_DESCRIBED_AT_ONCE)
        by_chunk = [descriptors(chunk, self._features(chunk)) for chunk in chunks]
        return [torch.cat(rows) for rows in zip(*by_chunk, strict=True)]


def _adam(groups: Iterable[ParameterGroup]) -> torch.optim.Adam:
    options = [{"params": g.module.parameters(), "initial_lr": g.learning_rate} for g in groups]
    return torch.optim.Adam(options, betas=(0.0, 0.99), fused=True)
