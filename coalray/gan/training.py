"""One step of adversarial training."""

from functools import partial

import torch
from torch import Tensor, nn

from coalray.config.settings import GeneratorSettings
from coalray.gan.discriminator import Discriminator
from coalray.gan.energy import EnergyDistance
from coalray.gan.feature_critic import FeatureCritic
from coalray.gan.generator import Generator
from coalray.gan.growth import as_grown, growth_at
from coalray.gan.losses import discriminator_loss, generator_loss, gradient_penalty
from coalray.training.average import WeightAverage
from coalray.training.checkpoints import Parts
from coalray.training.pretrained import Weights
from coalray.training.replica import Replica

_REFERENCE_IMAGES = 256
_FEATURE_WEIGHT = 5
_LR_FEATURE_HEADS = 0.002
_FINAL_RATE = 0.05


class GanTraining:
    def __init__(
        self,
        settings: GeneratorSettings,
        images: Tensor,
        seed: int,
        replica: Replica,
        critic_weights: Weights | None = None,
    ) -> None:
        """images: (N, 3 or 4, resolution, resolution), uint8. They stay on the device."""
        self.settings, self.seed, self.replica = settings, seed, replica
        self.steps = settings.steps
        self.images = images.to(replica.device)
        torch.manual_seed(seed)
        self.generator = Generator(settings, images.shape[1]).to(replica.device)
        self.discriminator = Discriminator(settings, images.shape[1]).to(replica.device)
        self.average = WeightAverage(self.generator, settings.average_share)

        some = self.images[torch.randperm(len(images))[:_REFERENCE_IMAGES]] / 127.5 - 1
        self.energy = EnergyDistance(some) if settings.energy_weight else None
        self.feature_critic = None
        critics: list[tuple[nn.Module, float]] = [(self.discriminator, settings.lr_discriminator)]
        if settings.feature_critic:
            self.feature_critic = FeatureCritic(
                settings.feature_critic, critic_weights, some, replica
            )
            critics.append((self.feature_critic.heads, _LR_FEATURE_HEADS))
        self.critics = nn.ModuleList(network for network, _ in critics)
        self.critic_optimizer = _adam(*critics)
        self.generator_optimizer = _adam(
            (self.generator.mapping, settings.lr_mapping),
            (self.generator.synthesis, settings.lr_synthesis),
        )

    @property
    def model(self) -> Generator:
        return self.average.model

    @property
    def parts(self) -> Parts:
        return {
            "generator": self.generator,
            "average": self.average.model,
            "critics": self.critics,
            "generator_optimizer": self.generator_optimizer,
            "critic_optimizer": self.critic_optimizer,
        }

    def step(self, step: int) -> dict[str, Tensor]:
        settings, random = self.settings, self.replica.random(self.seed, step)
        batch, growth = self.replica.share(settings.batch), growth_at(step, settings)
        critic = partial(self.discriminator, growth=growth)
        self._set_rates(step)
        real = as_grown(self._real(batch, random), growth)
        # One batch of fakes serves both updates, which saves a pass through the generator.
        fake = self.generator(batch, random, growth, settings.style_mixing)

        loss = d_loss = discriminator_loss(critic(real), critic(fake.detach()))
        if step % settings.penalty_every == 0:
            epsilon = torch.rand(batch, generator=random, device=random.device)
            penalty = gradient_penalty(critic, real, fake.detach(), epsilon)
            loss = loss + settings.penalty_weight * settings.penalty_every * penalty
        if second := self.feature_critic:
            features = second.features(fake)
            loss = loss + second.discriminator_loss(second.features(real), features)
        self.replica.descend(loss, self.critic_optimizer)

        loss = g_loss = generator_loss(critic(fake))
        if second:
            loss = loss + _FEATURE_WEIGHT * second.generator_loss(features)
        if self.energy:
            loss = loss + settings.energy_weight * self.energy(fake)
        self.replica.descend(loss, self.generator_optimizer)
        self.average.update(step)
        return {"G": g_loss.detach(), "D": d_loss.detach()}

    def _set_rates(self, step: int) -> None:
        left, share = 1 - step / self.steps, self.settings.settle_share
        factor = min(1, _FINAL_RATE + left / share) if share else 1
        for group in self.generator_optimizer.param_groups + self.critic_optimizer.param_groups:
            group["lr"] = factor * group["initial_lr"]

    def _real(self, batch: int, random: torch.Generator) -> Tensor:
        """A belt seen from above has no up or left, so both flips give real images."""
        chosen = torch.randint(len(self.images), (batch,), generator=random, device=random.device)
        images = self.images[chosen] / 127.5 - 1
        for axis in 2, 3:
            flipped = torch.rand(batch, 1, 1, 1, generator=random, device=random.device) < 0.5
            images = torch.where(flipped, images.flip(axis), images)
        return images.contiguous(memory_format=torch.channels_last)


def _adam(*networks: tuple[nn.Module, float]) -> torch.optim.Adam:
    groups = [{"params": network.parameters(), "initial_lr": rate} for network, rate in networks]
    return torch.optim.Adam(groups, betas=(0.0, 0.99), fused=True)
