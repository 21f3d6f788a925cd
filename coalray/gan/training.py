"""One step of adversarial training."""

from functools import partial

import torch
from torch import Tensor

from coalray.config.settings import GeneratorSettings
from coalray.gan.discriminator import Discriminator
from coalray.gan.generator import Generator
from coalray.gan.growth import as_grown, growth_at
from coalray.gan.losses import discriminator_loss, generator_loss, gradient_penalty
from coalray.training.average import WeightAverage
from coalray.training.checkpoints import Parts
from coalray.training.replica import Replica


class GanTraining:
    def __init__(
        self, settings: GeneratorSettings, images: Tensor, seed: int, replica: Replica
    ) -> None:
        """images: (N, 3 or 4, resolution, resolution), uint8. They stay on the device."""
        self.settings, self.seed, self.replica = settings, seed, replica
        self.steps = settings.steps
        self.images = images.to(replica.device)
        torch.manual_seed(seed)
        self.generator = Generator(settings, images.shape[1]).to(replica.device)
        self.discriminator = Discriminator(settings, images.shape[1]).to(replica.device)
        self.average = WeightAverage(self.generator, settings.average_share)
        adam = partial(torch.optim.Adam, betas=(0.0, 0.99), fused=True)
        self.generator_optimizer = adam(
            [
                {"params": self.generator.mapping.parameters(), "lr": settings.lr_mapping},
                {"params": self.generator.synthesis.parameters(), "lr": settings.lr_synthesis},
            ]
        )
        self.discriminator_optimizer = adam(
            self.discriminator.parameters(), lr=settings.lr_discriminator
        )

    @property
    def model(self) -> Generator:
        return self.average.model

    @property
    def parts(self) -> Parts:
        return {
            "generator": self.generator,
            "discriminator": self.discriminator,
            "average": self.average.model,
            "generator_optimizer": self.generator_optimizer,
            "discriminator_optimizer": self.discriminator_optimizer,
        }

    def step(self, step: int) -> dict[str, Tensor]:
        settings, random = self.settings, self.replica.random(self.seed, step)
        batch, growth = self.replica.share(settings.batch), growth_at(step, settings)
        critic = partial(self.discriminator, growth=growth)
        real = as_grown(self._real(batch, random), growth)
        # One batch of fakes serves both updates, which saves a pass through the generator.
        fake = self.generator(batch, random, growth, settings.style_mixing)

        loss = d_loss = discriminator_loss(critic(real), critic(fake.detach()))
        if step % settings.penalty_every == 0:
            epsilon = torch.rand(batch, generator=random, device=random.device)
            penalty = gradient_penalty(critic, real, fake.detach(), epsilon)
            loss = loss + settings.penalty_weight * settings.penalty_every * penalty
        self.replica.descend(loss, self.discriminator_optimizer)

        g_loss = generator_loss(critic(fake))
        self.replica.descend(g_loss, self.generator_optimizer)
        self.average.update(step)
        return {"generator": g_loss.detach(), "discriminator": d_loss.detach()}

    def _real(self, batch: int, random: torch.Generator) -> Tensor:
        """A belt seen from above has no up or left, so both flips give real images."""
        chosen = torch.randint(len(self.images), (batch,), generator=random, device=random.device)
        images = self.images[chosen] / 127.5 - 1
        for axis in 2, 3:
            flipped = torch.rand(batch, 1, 1, 1, generator=random, device=random.device) < 0.5
            images = torch.where(flipped, images.flip(axis), images)
        return images.contiguous(memory_format=torch.channels_last)
