"""The generator: a mapping network, and a synthesis network with DSAM in chosen blocks."""

import torch
from torch import Tensor, nn

from coalray.config.settings import GeneratorSettings
from coalray.gan.dsam import DSAM
from coalray.gan.growth import Growth, upsample
from coalray.gan.layers import CALM_START, AdaIN, Conv, Linear, activate


class Mapping(nn.Module):
    """z to w, through fully connected layers."""

    def __init__(self, latent: int, depth: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(Linear(latent, latent) for _ in range(depth))

    def forward(self, z: Tensor) -> Tensor:
        w = z * z.square().mean(dim=-1, keepdim=True).rsqrt()
        for layer in self.layers:
            w = activate(layer(w))
        return w


class StyledLayer(nn.Module):
    """Convolution, DSAM if any, noise, activation, AdaIN: the order of the paper's Figure 4."""

    def __init__(self, conv: nn.Module, dsam: nn.Module, channels: int, latent: int) -> None:
        super().__init__()
        self.conv, self.dsam = conv, dsam
        self.noise_strength = nn.Parameter(torch.full((channels, 1, 1), 0.1))
        self.adain = AdaIN(latent, channels)

    def forward(self, x: Tensor, w: Tensor, random: torch.Generator) -> Tensor:
        x = self.dsam(self.conv(x))
        noise = torch.randn(len(x), 1, *x.shape[2:], generator=random, device=x.device)
        return self.adain(activate(torch.addcmul(x, noise, self.noise_strength)), w)


class SynthesisBlock(nn.Module):
    """Two styled layers at one resolution. At 4x4 the constant stands in for one convolution."""

    def __init__(self, settings: GeneratorSettings, resolution: int, channels: int) -> None:
        super().__init__()
        width, latent = settings.width(resolution), settings.latent
        entry = Conv(settings.width(resolution // 2), width, 3) if resolution > 4 else nn.Identity()
        dsam = (
            DSAM(width, settings.attention_size) if resolution in settings.dsam else nn.Identity()
        )
        self.first = StyledLayer(entry, nn.Identity(), width, latent)
        self.second = StyledLayer(Conv(width, width, 3), dsam, width, latent)
        self.to_image = Conv(width, channels, 1, gain=1)
        nn.init.normal_(self.to_image.weight, std=CALM_START)

    def forward(self, x: Tensor, styles: Tensor, random: torch.Generator) -> Tensor:
        x = self.first(x, styles[0], random)
        return self.second(x, styles[1], random)


class Synthesis(nn.Module):
    def __init__(self, settings: GeneratorSettings, channels: int) -> None:
        super().__init__()
        self.constant = nn.Parameter(torch.randn(1, settings.width(4), 4, 4))
        self.blocks = nn.ModuleList(
            SynthesisBlock(settings, resolution, channels) for resolution in settings.resolutions
        )

    def forward(self, styles: Tensor, growth: Growth, random: torch.Generator) -> Tensor:
        """styles: (blocks in use, 2, B, latent). Gives (B, channels, resolution, resolution)."""
        blocks = [block for block in self.blocks if isinstance(block, SynthesisBlock)]
        x = self.constant.expand(styles.shape[2], -1, -1, -1)
        x = coarser = blocks[0](x.contiguous(memory_format=torch.channels_last), styles[0], random)
        for block, pair in zip(blocks[1:], styles[1:], strict=False):
            coarser, x = x, block(upsample(x), pair, random)
        image: Tensor = blocks[len(styles) - 1].to_image(x)
        if growth.fade < 1:
            image = upsample(blocks[len(styles) - 2].to_image(coarser)).lerp(image, growth.fade)
        return image


class Generator(nn.Module):
    """Draws images in [-1, 1]: RGB, or RGB and a mask where `channels` is 4."""

    def __init__(self, settings: GeneratorSettings, channels: int) -> None:
        super().__init__()
        self.settings = settings
        self.mapping = Mapping(settings.latent, settings.mapping_layers)
        self.synthesis = Synthesis(settings, channels)

    def forward(
        self, count: int, random: torch.Generator, growth: Growth, mixing: float = 0
    ) -> Tensor:
        layers = 2 * (self.settings.resolutions.index(growth.resolution) + 1)
        styles = self.styles(count, layers, mixing, random).unflatten(0, (-1, 2))
        return self.synthesis(styles, growth, random)

    @torch.no_grad()
    def draw(self, count: int, random: torch.Generator) -> Tensor:
        """Finished images, as bytes."""
        images = self(count, random, Growth(self.settings.resolution))
        return (127.5 * (images + 1)).round().clamp(0, 255).to(torch.uint8)

    def styles(self, count: int, layers: int, mixing: float, random: torch.Generator) -> Tensor:
        """(layers, count, latent). With style mixing, a second w takes over at a random layer."""
        device = random.device
        z = torch.randn(2, count, self.settings.latent, generator=random, device=device)
        first, second = self.mapping(z)
        crossover = torch.randint(1, layers, (count,), generator=random, device=device)
        mixed = torch.rand(count, generator=random, device=device) < mixing
        takes_second = mixed & (torch.arange(layers, device=device)[:, None] >= crossover)
        return torch.where(takes_second[..., None], second, first)
