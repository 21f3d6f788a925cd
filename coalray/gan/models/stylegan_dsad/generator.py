"""The generator: a mapping network, and a synthesis network with DSAM in chosen blocks."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from coalray.config.settings import GeneratorSettings
from coalray.gan.models.stylegan_dsad.dsam import DSAM
from coalray.gan.models.stylegan_dsad.growth import Growth, upsample
from coalray.gan.models.stylegan_dsad.layers import CALM_START, AdaIN, Conv, Linear, activate

_PIXELS_AT_ONCE = 2**17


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

    def forward(self, x: Tensor, w: Tensor, noise: Tensor) -> Tensor:
        x = self.dsam(self.conv(x))
        return self.adain(activate(x.addcmul(noise.to(x), self.noise_strength.to(x))), w)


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

    def forward(self, x: Tensor, styles: Tensor, noises: Tensor) -> Tensor:
        return self.second(self.first(x, styles[0], noises[0]), styles[1], noises[1])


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
        x = x.contiguous(memory_format=torch.channels_last)
        for block, pair in zip(blocks, styles, strict=False):
            coarser, x = x, x if block is blocks[0] else upsample(x)
            noises = torch.randn(2, len(x), 1, *x.shape[2:], generator=random, device=x.device)
            x = block(x, pair, noises)
        image: Tensor = blocks[len(styles) - 1].to_image(x)
        if growth.fade < 1:
            image = upsample(blocks[len(styles) - 2].to_image(coarser)).lerp(image, growth.fade)
        return image.float()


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
    def draw(self, count: int, seed: int, growth: Growth | None = None) -> Tensor:
        """Images as bytes at the final size, even from a network that is still growing."""
        random = torch.Generator(self.synthesis.constant.device).manual_seed(seed)
        side, drawn = self.settings.resolution, []
        at_once = max(1, _PIXELS_AT_ONCE // side**2)
        for start in range(0, count, at_once):
            images = self(min(at_once, count - start), random, growth or Growth(side))
            images = 127.5 * (F.interpolate(images, size=side) + 1)
            drawn.append(images.round().clamp(0, 255).to(torch.uint8))
        return torch.cat(drawn)

    def start_from(self, weights: dict[str, Tensor]) -> None:
        """Take the weights of a generator whose DSAMs may lie elsewhere.

        A new DSAM doubles its map (Eq. 5). Its layer's noise is doubled too, so that AdaIN cancels
        both and the images stay the same.
        """
        own = self.state_dict()
        for name in own.keys() & weights.keys():
            own[name].copy_(weights[name])
            if name.endswith("noise_strength"):
                beta = name.replace("noise_strength", "dsam.channel.beta")
                own[name].mul_(2 ** ((beta in own) - (beta in weights)))

    def styles(self, count: int, layers: int, mixing: float, random: torch.Generator) -> Tensor:
        """(layers, count, latent). With style mixing, a second w takes over at a random layer."""
        device = random.device
        z = torch.randn(2, count, self.settings.latent, generator=random, device=device)
        first, second = self.mapping(z)
        crossover = torch.randint(1, layers, (count,), generator=random, device=device)
        mixed = torch.rand(count, generator=random, device=device) < mixing
        takes_second = mixed & (torch.arange(layers, device=device)[:, None] >= crossover)
        return torch.where(takes_second[..., None], second, first)
