"""The settings of generators: their networks, their training, their evaluation and sweeps."""

from typing import Annotated, Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, field_validator, model_validator

from coalray.config.section import Fraction, ModelName, Section

Side = Annotated[int, Field(ge=4, le=1024)]
PIXELS = "pixels"
"""The name of the feature extractor that needs no weights."""
INCEPTION, TIMM_INCEPTION = "inception", "inception_v3.tv_in1k"


class GeneratorSettings(Section):
    architecture: Literal["stylegan-dsad", "dcgan", "progan", "biggan"] = "stylegan-dsad"
    """The generator's architecture: StyleGAN-DSAD, or one that its paper compares it with."""
    kind: Literal["object", "scene"] = "object"
    """Whether a class's generator draws one object, or a whole photo as in the paper."""
    min_examples: Annotated[int, Field(ge=4)] = 10
    """A class with fewer training examples gets no generator."""
    resolution: Side = 512
    """A generated image has `resolution` x `resolution` pixels. It must be a power of two."""
    follow_shape: bool = False
    """Whether bent objects are straightened for their generator, whose images are then as long and
    narrow as its objects. Otherwise the images are square."""
    latent: PositiveInt = 512
    """The length of the latent vector z, and of StyleGAN's w."""
    mapping_layers: PositiveInt = 8
    """The number of layers in StyleGAN's mapping network."""
    max_width: PositiveInt = 512
    """The number of channels in the coarsest blocks."""
    final_width: PositiveInt = 32
    """The channels of the finest block. Each coarser one doubles them, up to `max_width`."""
    dsam: tuple[int, ...] = (128, 256, 512)
    """The resolutions of StyleGAN's blocks that hold a DSAM. `[]` switches DSAM off."""
    attention_size: PositiveInt = 32
    """DSAM's spatial attention is exact up to this side. Above it, keys and values are pooled to
    it. BigGAN's self-attention lies at twice this side, and pools them to it too."""
    dsc: bool = True
    """Whether StyleGAN's discriminator uses depthwise separable convolutions."""
    start_resolution: Side = 8
    """The resolution at which StyleGAN and ProGAN start to grow. At `resolution`, they do not."""
    growth_share: Annotated[float, Field(gt=0, le=1)] = 0.75
    """The fraction of the training by which the last block has faded in."""
    style_mixing: Fraction = 0.9
    """The probability that StyleGAN takes a training image's styles from two latent vectors."""
    steps: PositiveInt = 80_000
    """The number of optimizer steps that each generator takes."""
    batch: Annotated[int, Field(ge=2)] = 24
    """The number of images in a step, over all of a trainer's workers."""
    lr_mapping: PositiveFloat = 0.005
    """Adam's learning rate for StyleGAN's mapping network."""
    lr_synthesis: PositiveFloat = 0.0005
    """Adam's learning rate for StyleGAN's synthesis network, or for all of another generator."""
    lr_discriminator: PositiveFloat = 0.0005
    """Adam's learning rate for the discriminator."""
    loss: Literal["wgan-gp", "r1"] = "wgan-gp"
    """The paper's WGAN-GP, or the non-saturating loss with the R1 gradient penalty."""
    penalty_weight: PositiveFloat = 10
    """The weight of the gradient penalty, which the papers call lambda or gamma."""
    penalty_every: PositiveInt = 1
    """Lazy regularisation: apply the penalty once in so many steps, that many times as strongly."""
    settle_share: Fraction = 0
    """The last fraction of the training, over which the learning rates decay towards zero."""
    average_share: Fraction = 0
    """The half-life of the weights' EMA, as a fraction of the steps so far. 0 switches it off."""
    feature_critic: ModelName | None = None
    """The pretrained timm model under a second, projected discriminator. Unset, there is none."""
    energy_weight: Annotated[float, Field(ge=0)] = 0
    """The weight of the energy distance to the real images' layouts, colours and features."""
    augment_cap: Annotated[float, Field(ge=0, le=0.85)] = 0
    """The highest probability p that adaptive discriminator augmentation (ADA) may reach.
    0 switches ADA off. Near 1, the augmentations would leak into the generated images."""
    shared_steps: Annotated[float, Field(ge=0)] = 0
    """Pretrain one generator on all classes for shared_steps x steps x classes steps, and then
    fine-tune each class from it. At 0, each class trains from scratch."""
    start_from: str | None = None
    """An earlier run's folder, or one generator's, whose weights the generators start from."""
    mixed_precision: bool = True
    """Whether generators may compute in bfloat16. `mixed_precision` must allow it too."""
    compile: bool = False
    """Whether to use torch.compile on the synthesis blocks, which takes a minute to start."""

    @property
    def resolutions(self) -> tuple[int, ...]:
        """The resolution of each block, coarsest first."""
        return tuple(2**power for power in range(2, self.resolution.bit_length()))

    def width(self, resolution: int) -> int:
        return min(self.max_width, self.final_width * self.resolution // resolution)

    @model_validator(mode="after")
    def _blocks_exist(self) -> Self:
        if self.resolution.bit_count() != 1:
            raise ValueError(f"resolution must be a power of two, not {self.resolution}")
        for name, blocks in ("dsam", self.dsam), ("start_resolution", [self.start_resolution]):
            if missing := sorted(set(blocks) - set(self.resolutions)):
                raise ValueError(
                    f"{name} names block {missing[0]}, but the blocks are {list(self.resolutions)}"
                )
        return self


class QualitySettings(Section):
    """How generators are evaluated, and so which checkpoint is kept."""

    extractor: ModelName = INCEPTION
    """The source of the features for FID and KID: a timm classifier, `pixels`, or `inception`,
    which takes the standard Inception weights if they are at hand and timm's otherwise."""
    side: Annotated[int, Field(ge=8, le=1024)] = 299
    """The side in pixels at which the extractor sees an image."""
    reviews: PositiveInt = 20
    """How many times a generator is evaluated while it trains."""
    review_samples: Annotated[int, Field(ge=48)] = 512
    """How many images are generated for each of those evaluations."""
    samples: Annotated[int, Field(ge=48)] = 2048
    """How many images are generated for the final metrics. At most as many real ones are used."""


Range = tuple[PositiveFloat, PositiveFloat]


class SweepSettings(Section):
    """What `coalray sweep` searches. A range is sampled log-uniformly."""

    trials: Annotated[int, Field(ge=2)] = 16
    """The number of trials, including the controls, which keep the current learning rates."""
    steps: PositiveInt = 4000
    """The steps of the shared warm start, and of each trial that is not stopped early."""
    dsam_blocks: tuple[int, ...] | None = None
    """Any set of these blocks may hold the DSAMs. Unset, all of the generator's blocks may."""
    lr_mapping: Range = (0.0002, 0.01)
    """The range of the mapping network's learning rate."""
    lr_synthesis: Range = (0.0003, 0.015)
    """The range of the synthesis network's learning rate."""
    lr_discriminator: Range = (0.0003, 0.015)
    """The range of the discriminator's learning rate."""
    penalty_weight: Range | None = None
    """The range of the gradient penalty's weight. Unset, it is not searched."""

    @field_validator("lr_mapping", "lr_synthesis", "lr_discriminator", "penalty_weight")
    @classmethod
    def _refuse_reversed_ranges(cls, bounds: Range | None) -> Range | None:
        if bounds and bounds[0] > bounds[1]:
            raise ValueError("a range is [least, greatest]")
        return bounds
