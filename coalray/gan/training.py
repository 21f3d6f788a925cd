"""One step of adversarial training."""

import torch
from torch import Tensor, nn

from coalray.config.settings import GeneratorSettings
from coalray.gan.losses.ada import ADA
from coalray.gan.losses.adversarial import R1, WganGp
from coalray.gan.losses.energy_distance import EnergyDistance, describe
from coalray.gan.losses.projected_discriminator import ProjectedDiscriminator
from coalray.gan.models.stylegan_dsad.discriminator import Discriminator
from coalray.gan.models.stylegan_dsad.generator import Generator
from coalray.gan.models.stylegan_dsad.growth import as_grown, growth_at
from coalray.training.checkpoints import TrainingState
from coalray.training.distributed import DistributedContext
from coalray.training.ema import EMA
from coalray.training.loop import Training
from coalray.training.pretrained import Weights

_REFERENCE_IMAGES = 256
_FEATURE_WEIGHT = 5
_LR_FEATURE_HEADS = 0.002
_FINAL_RATE = 0.05


class GanTraining(Training):
    def __init__(
        self,
        settings: GeneratorSettings,
        images: Tensor,
        seed: int,
        distributed: DistributedContext,
        critic_weights: Weights | None = None,
    ) -> None:
        """images: (N, 3 or 4, resolution, resolution), uint8. They stay on the device."""
        self.settings, self.seed, self.distributed = settings, seed, distributed
        self.steps, device = settings.steps, distributed.device
        self.images = images.to(device)
        self.bfloat16 = (
            settings.mixed_precision and device.type == "cuda" and distributed.has_bfloat16
        )
        self.loss = R1() if settings.loss == "r1" else WganGp()
        torch.manual_seed(seed)
        self.generator = Generator(settings, images.shape[1]).to(device)
        self.discriminator = Discriminator(settings, images.shape[1]).to(device)
        self.ema = EMA(self.generator, settings.average_share)
        self.augmentation = ADA(settings.augment_cap, len(images), settings.batch)
        self.augmentation.to(device)
        # The discriminator stays as it is: compiled code cannot be differentiated twice.
        for block in self.generator.synthesis.blocks if settings.compile else ():
            block.compile(dynamic=False)

        wanted = settings.feature_critic or settings.energy_weight
        some = self._real(
            _REFERENCE_IMAGES if wanted else 2, torch.Generator(device).manual_seed(seed)
        )
        self.feature_critic = None
        critics: list[tuple[nn.Module, float]] = [(self.discriminator, settings.lr_discriminator)]
        if settings.feature_critic:
            self.feature_critic = ProjectedDiscriminator(
                settings.feature_critic, critic_weights, some[:64], distributed
            )
            critics.append((self.feature_critic.heads, _LR_FEATURE_HEADS))
        seen = [self._describe(chunk) for chunk in some.split(32)]
        self.energy = EnergyDistance([torch.cat(rows) for rows in zip(*seen, strict=True)])
        self.critics = nn.ModuleList(network for network, _ in critics)
        self.critic_optimizer = _adam(*critics)
        self.generator_optimizer = _adam(
            (self.generator.mapping, settings.lr_mapping),
            (self.generator.synthesis, settings.lr_synthesis),
        )

    @property
    def model(self) -> Generator:
        return self.ema.model

    @property
    def state(self) -> TrainingState:
        return {
            "generator": self.generator,
            "average": self.ema.model,
            "critics": self.critics,
            "augmentation": self.augmentation,
            "energy": self.energy,
            "generator_optimizer": self.generator_optimizer,
            "critic_optimizer": self.critic_optimizer,
        }

    def start_from(self, generator: Weights, critics: Weights) -> None:
        """A critic of another shape starts afresh."""
        self.generator.start_from(generator)
        self.model.start_from(generator)
        for index, critic in enumerate(self.critics):
            own = critic.state_dict()
            given = {name: critics.get(f"{index}.{name}", torch.empty(0)) for name in own}
            if all(given[name].shape == own[name].shape for name in own):
                critic.load_state_dict(given)

    def step(self, step: int) -> dict[str, Tensor]:
        settings, random = self.settings, self.distributed.step_generator(self.seed, step)
        batch, growth = self.distributed.local_batch_size(settings.batch), growth_at(step, settings)
        precision = torch.autocast(random.device.type, torch.bfloat16, self.bfloat16)
        critic = precision(lambda images: self.discriminator(images, growth))
        self._set_rates(step)
        real = as_grown(self._real(batch, random), growth)
        # One batch of fakes serves both updates, which saves a pass through the generator.
        fake = precision(self.generator)(batch, random, growth, settings.style_mixing)
        if settings.augment_cap:
            real, fake = self.augmentation(real, random), self.augmentation(fake, random)

        scores = critic(real), critic(fake.detach())
        loss = d_loss = self.loss.discriminator(*scores)
        if step % settings.penalty_every == 0:
            epsilon = torch.rand(batch, generator=random, device=random.device)
            penalty = self.loss.penalty(critic, real, fake.detach(), epsilon)
            loss = loss + settings.penalty_weight * settings.penalty_every * penalty
        real_features, features = [], []
        if second := self.feature_critic:
            real_features, features = second.features(real), second.features(fake)
            # Its scores steer the augmentation, since it is the first to learn images by heart.
            hinge, scores = second.discriminator_loss(real_features, features)
            loss = loss + hinge
        self.distributed.optimizer_step(loss, self.critic_optimizer)

        loss = g_loss = self.loss.generator(critic(fake))
        if second:
            loss = loss + _FEATURE_WEIGHT * second.generator_loss(features)
        if settings.energy_weight:
            self.energy.remember(describe(real, real_features))
            loss = loss + settings.energy_weight * self.energy(describe(fake, features))
        self.distributed.optimizer_step(loss, self.generator_optimizer)
        self.ema.update(step)
        losses = {"G": g_loss.detach(), "D": d_loss.detach()}
        if settings.augment_cap:
            self.augmentation.adapt(*scores, self.distributed)
            losses["augmentation"] = self.augmentation.strength
        return losses

    def _describe(self, images: Tensor) -> list[Tensor]:
        return describe(images, self.feature_critic.features(images) if self.feature_critic else ())

    def _set_rates(self, step: int) -> None:
        left, share = 1 - step / self.steps, self.settings.settle_share
        factor = min(1, _FINAL_RATE + left / share) if share else 1
        for group in self.generator_optimizer.param_groups + self.critic_optimizer.param_groups:
            group["lr"] = factor * group["initial_lr"]

    def _real(self, batch: int, random: torch.Generator) -> Tensor:
        chosen = torch.randint(len(self.images), (batch,), generator=random, device=random.device)
        return (self.images[chosen] / 127.5 - 1).contiguous(memory_format=torch.channels_last)


def _adam(*networks: tuple[nn.Module, float]) -> torch.optim.Adam:
    groups = [{"params": network.parameters(), "initial_lr": rate} for network, rate in networks]
    return torch.optim.Adam(groups, betas=(0.0, 0.99), fused=True)
