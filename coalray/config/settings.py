"""Every setting. The defaults are the papers' own; a preset lists only where it departs."""

import re
from typing import Annotated, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    PositiveFloat,
    PositiveInt,
    ValidationInfo,
    field_validator,
    model_validator,
)

Share = Annotated[float, Field(ge=0, le=1)]
ModelName = Annotated[str, Field(pattern=r"^\w[\w.-]*$")]
Side = Annotated[int, Field(ge=4, le=1024)]
PIXELS = "pixels"
"""The extractor that needs no weights."""
INCEPTION, TIMM_INCEPTION = "inception", "inception_v3.tv_in1k"


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True
    )

    @field_validator("*", mode="before")
    @classmethod
    def _yes_is_no_number(cls, value: object, info: ValidationInfo) -> object:
        field = cls.model_fields[info.field_name or ""]
        if isinstance(value, bool) and field.annotation is not bool:
            raise ValueError("Input should be a number or a name")
        return value


class DataSettings(Section):
    val_share: Annotated[float, Field(gt=0, lt=0.5)] = 0.15
    """Share of the photos held out for validation, where the dataset names none."""
    test_share: Annotated[float, Field(ge=0, lt=0.5)] = 0.15
    """Share of the photos held out for the test, where the dataset has no splits at all."""
    split_seed: Annotated[int, Field(ge=0)] = 0
    """Seeds the splits. Apart from `seed`, so that runs with other seeds stay comparable."""
    group_pattern: re.Pattern[str] | None = None
    """Photos whose paths give the same match of this regular expression share a split."""


class GeneratorSettings(Section):
    architecture: Literal["stylegan-dsad"] = "stylegan-dsad"
    """The generator's architecture."""
    kind: Literal["object", "scene"] = "object"
    """What a class's generator draws: one object, or a whole photo as in the paper."""
    min_examples: Annotated[int, Field(ge=4)] = 10
    """A class with fewer training examples gets no generator."""
    resolution: Side = 512
    """Side of the generated image, a power of two."""
    latent: PositiveInt = 512
    """Length of z and w."""
    mapping_layers: PositiveInt = 8
    """Depth of the mapping network."""
    max_width: PositiveInt = 512
    """Channels of the coarsest blocks."""
    final_width: PositiveInt = 32
    """Channels of the finest block. Each coarser one doubles it, up to `max_width`."""
    dsam: tuple[int, ...] = (128, 256, 512)
    """The synthesis blocks, by resolution, that hold a DSAM. `[]` switches DSAM off."""
    attention_size: PositiveInt = 32
    """Spatial attention is exact up to this side. Above it, keys and values are pooled to it."""
    dsc: bool = True
    """Depthwise separable convolutions in the discriminator."""
    start_resolution: Side = 8
    """Where progressive growing starts. Equal to `resolution` switches growing off."""
    growth_share: Annotated[float, Field(gt=0, le=1)] = 0.75
    """Share of the steps by which the last block has faded in."""
    style_mixing: Share = 0.9
    """Chance that a training image takes its styles from two latents."""
    steps: PositiveInt = 80_000
    """Optimizer steps of each generator."""
    batch: Annotated[int, Field(ge=2)] = 24
    """Images per step, over all of a trainer's workers."""
    lr_mapping: PositiveFloat = 0.005
    """Adam's learning rate for the mapping network."""
    lr_synthesis: PositiveFloat = 0.0005
    """Adam's learning rate for the synthesis network."""
    lr_discriminator: PositiveFloat = 0.0005
    """Adam's learning rate for the discriminator."""
    loss: Literal["wgan-gp", "r1"] = "wgan-gp"
    """The paper's loss, or the non-saturating one with a penalty on real images alone."""
    penalty_weight: PositiveFloat = 10
    """Lambda of the gradient penalty."""
    penalty_every: PositiveInt = 1
    """Apply the penalty every so many steps, that many times as strongly."""
    settle_share: Share = 0
    """The last share of the steps, over which all rates fall towards zero."""
    average_share: Share = 0
    """Half-life of the delivered weight average, as a share of the steps so far. 0 is none."""
    feature_critic: ModelName | None = None
    """A pretrained timm model, through whose features a second discriminator looks."""
    energy_weight: Annotated[float, Field(ge=0)] = 0
    """Weight of the energy distance to the real images' layouts, colours and features."""
    augment_cap: Annotated[float, Field(ge=0, le=0.85)] = 0
    """The greatest chance of each adaptive augmentation. Near 1 it would show in the images."""
    shared_steps: Annotated[float, Field(ge=0)] = 0
    """Classes start from a generator of all their objects, given this many `steps` for each."""
    start_from: str | None = None
    """An earlier run's folder, or one generator's, whose weights the generators start from."""
    mixed_precision: bool = True
    """Compute in bfloat16 on a GPU that has it."""
    compile: bool = False
    """Pass the synthesis blocks through torch.compile, which takes a minute or more to start."""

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
    """How generators are judged, and so which checkpoint is kept."""

    extractor: ModelName = INCEPTION
    """A timm classifier, `pixels`, or `inception`: the standard weights if at hand, else timm's."""
    side: Annotated[int, Field(ge=8, le=1024)] = 299
    """The size at which the extractor sees an image."""
    reviews: PositiveInt = 20
    """How often a generator is judged while it trains."""
    review_samples: Annotated[int, Field(ge=48)] = 512
    """Generated images for each of those."""
    samples: Annotated[int, Field(ge=48)] = 2048
    """Generated images for the final figures, and the most real ones to hold them against."""


Range = tuple[PositiveFloat, PositiveFloat]


class SweepSettings(Section):
    """What `coalray sweep` searches. A range is sampled evenly in its logarithm."""

    trials: Annotated[int, Field(ge=2)] = 16
    """Trials in all, with the two that have no DSAM and the paper's placement."""
    steps: PositiveInt = 4000
    """Steps of the shared warm start, and of a trial that is not stopped early."""
    dsam_blocks: tuple[int, ...] | None = None
    """Any set of these blocks may hold a DSAM. Unset: all the generator's blocks."""
    lr_mapping: Range = (0.0002, 0.01)
    """Range of the mapping network's rate."""
    lr_synthesis: Range = (0.0003, 0.015)
    """Range of the synthesis network's rate."""
    lr_discriminator: Range = (0.0003, 0.015)
    """Range of the discriminator's rate."""
    penalty_weight: Range | None = None
    """Range of the penalty's weight. Unset: it is not searched."""

    @field_validator("lr_mapping", "lr_synthesis", "lr_discriminator", "penalty_weight")
    @classmethod
    def _rises(cls, bounds: Range | None) -> Range | None:
        if bounds and bounds[0] > bounds[1]:
            raise ValueError("a range is [least, greatest]")
        return bounds


Mix = Literal["paste", "gan", "paste+gan"]


class SynthSettings(Section):
    mix: Mix = "gan"
    """What is added to the real photos: real cut-outs, generated images, or half of each."""
    images: PositiveInt = 2000
    """How many synthetic images to make."""
    objects_per_image: PositiveInt = 6
    """The most objects that are added to one image."""
    stacked_share: Share = 0.5
    """Chance that an outlined object is laid partly over another."""
    scene_share: Share = 0.1
    """Share of the generated images that are first tried as scenes, which a detector labels."""
    filter: bool = True
    """Drop generated objects that are in pieces, or unlike any real one in size or colour."""
    real_objects: bool = True
    """Whether a background's own objects keep their labels. If not, they are ignored regions."""
    max_side: Annotated[int, Field(ge=64, le=2048)] = 1024
    """Larger photos are scaled down to this before objects are placed on them."""


class CompareSettings(Section):
    """What `coalray compare` trains."""

    seeds: PositiveInt = 3
    """Detectors for each arm, with `seed` and those after it."""
    generated_only: bool = False
    """Add an arm that learns from generated objects alone, as in the paper's Table 2."""
    amounts: tuple[PositiveInt, ...] = ()
    """Add an arm for each of these numbers of generated images, as in the paper's curve."""


class NetworkSettings(Section):
    """The shape of TMRC-SSD: all that is needed to build it again."""

    architecture: Literal["tmrc-ssd"] = "tmrc-ssd"
    """The detector's architecture."""
    backbone: ModelName = "m-densenet"
    """`m-densenet`, trained from scratch, or the name of a pretrained timm model."""
    growth: PositiveInt = 32
    """M-DenseNet's growth rate, k. Its stem is twice as wide."""
    dense_layers: tuple[PositiveInt, PositiveInt, PositiveInt, PositiveInt] = (6, 8, 8, 8)
    """Layers in M-DenseNet's four dense blocks."""
    head: Literal["anchors", "points"] = "anchors"
    """The paper's anchors and multibox loss, or no anchors and task-aligned assignment."""
    extra_widths: tuple[Annotated[int, Field(gt=0, multiple_of=4)], ...] = (
        1024,
        512,
        256,
        256,
        256,
    )
    """Channels of conv7 to conv11, or with points of conv7 to conv9."""
    fusion_widths: tuple[PositiveInt, ...] = (512, 512, 512, 512)
    """Channels of the four CLFF maps, finest first, or with points of three."""
    mdcs: bool = True
    """The multi-branch dilated convolution structure in conv7 to conv11."""
    clff: bool = True
    """Cross-layer feature fusion."""
    afm: bool = True
    """The attention fusion module. It joins CLFF maps, so it needs `clff`."""
    anchor_scales: Annotated[tuple[PositiveFloat, ...], Field(min_length=7, max_length=7)] = (
        0.1, 0.2, 0.37, 0.54, 0.71, 0.88, 1.05,
    )  # fmt: skip
    """Anchor size on each of the six maps, as a share of the input's side, and an upper bound."""

    @property
    def pretrained(self) -> bool:
        return self.backbone != "m-densenet"

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        if self.afm and not self.clff:
            raise ValueError("afm joins CLFF maps: with clff=false, set afm=false too")
        counts = (5, 4) if self.head == "anchors" else (3, 3)
        for name, count in zip(("extra_widths", "fusion_widths"), counts, strict=True):
            if len(getattr(self, name)) != count:
                raise ValueError(f"with head={self.head}, {name} holds {count} widths")
        return self


class DetectorSettings(NetworkSettings):
    size: Annotated[int, Field(ge=64, le=2048)] = 300
    """The input has about `size` x `size` pixels."""
    keep_shape: bool = False
    """Give the input the training photos' shape, and pad other shapes, not stretch them."""
    steps: PositiveInt = 40_000
    """Optimizer steps of each detector."""
    batch: Annotated[int, Field(ge=2)] = 16
    """Images per step, over all of a trainer's workers."""
    recipe: Literal["sgd-steps", "adamw-cosine"] = "sgd-steps"
    """The paper's SGD, cut tenfold at 1/2 and 3/4 of the steps, or AdamW on a cosine."""
    lr: PositiveFloat = 0.001
    """The peak learning rate."""
    average_share: Share = 0
    """Half-life of the delivered weight average, as a share of the steps so far. 0 is none."""
    backbone_lr_share: PositiveFloat = 1
    """The backbone's learning rate, as a share of `lr`."""
    jitter: bool = True
    """Vary a photo's zoom, place, light and contrast. Flips always apply."""
    mosaic_share: Share = 0
    """Share of the images that are mosaics: up to nine windows, each on an object."""
    turn_share: Share = 0
    """Chance that a photo may be turned: by any angle if it has outlines, else by a quarter."""
    balance: Share = 0
    """From 0, where every photo is drawn as often, to 1, where every class is."""
    synthetic_share: Annotated[float, Field(gt=0, le=1)] = 0.5
    """Share of each batch that is synthetic, in the detector that trains on both."""


class ClusterSettings(Section):
    """Where training runs. Changing these redoes no finished stage."""

    workers: PositiveInt | None = None
    """Data-parallel workers per trainer. Unset: as many as there are spare GPUs for."""
    gpus_per_worker: Share | None = None
    """1, a fraction to share a GPU, or 0 for CPU cores. Unset: from what the cluster has."""
    trainers_per_gpu: PositiveInt = 3
    """The most trainers that share one GPU, when there are more trainers than GPUs."""
    cpus_per_worker: PositiveFloat | None = None
    """Cores per worker. Unset: the cluster's cores, shared out."""
    checkpoint_seconds: PositiveFloat = 60
    """Time between checkpoints."""
    retries: Annotated[int, Field(ge=0)] = 2
    """How often a trainer that loses its worker starts again without reaching a new checkpoint."""


class Settings(Section):
    seed: Annotated[int, Field(ge=0)] = 0
    """Seeds weights, sampling, augmentation and generation."""
    weights: str | None = None
    """A folder with `NAME/model.safetensors` for each pretrained model, in place of downloads."""
    data: DataSettings = DataSettings()
    generator: GeneratorSettings = GeneratorSettings()
    quality: QualitySettings = QualitySettings()
    sweep: SweepSettings = SweepSettings()
    synth: SynthSettings = SynthSettings()
    detector: DetectorSettings = DetectorSettings()
    compare: CompareSettings = CompareSettings()
    cluster: ClusterSettings = ClusterSettings()

    def pretrained(self, generators: bool = True, detector: bool = True) -> set[str]:
        """The timm models whose weights these parts start from."""
        backbone = self.detector.backbone if self.detector.pretrained else None
        extractor = (
            TIMM_INCEPTION if self.quality.extractor == INCEPTION else self.quality.extractor
        )
        judges = self.generator.feature_critic, extractor
        names = *(judges if generators else ()), detector and backbone
        return {name for name in names if name and name != PIXELS}
