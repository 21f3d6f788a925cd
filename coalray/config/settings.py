"""Every setting that users write. The defaults are the papers' own, and presets depart from them.

A setting's docstring is its description in `coalray settings`. A new setting's default must give
the behaviour from before it existed, because fingerprints leave it out at that value.
"""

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

Fraction = Annotated[float, Field(ge=0, le=1)]
ModelName = Annotated[str, Field(pattern=r"^\w[\w.-]*$")]
Side = Annotated[int, Field(ge=4, le=1024)]
PIXELS = "pixels"
"""The name of the feature extractor that needs no weights."""
SCRATCH = "scratch"
"""The value of `detector.start_from` that never continues from a model."""
GENERATOR_STEPS, DETECTOR_STEPS, SWEEP_STEPS = "generator.steps", "detector.steps", "sweep.steps"
INCEPTION, TIMM_INCEPTION = "inception", "inception_v3.tv_in1k"

SAM = "facebook/sam2.1-hiera-tiny"


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True
    )

    @field_validator("*", mode="before")
    @classmethod
    def _refuse_booleans(cls, value: object, info: ValidationInfo) -> object:
        """Keep YAML's `yes` and `no` from being read as the numbers 1 and 0."""
        field = cls.model_fields[info.field_name or ""]
        if isinstance(value, bool) and field.annotation is not bool:
            raise ValueError("Input should be a number or a name")
        return value


class DataSettings(Section):
    val_share: Annotated[float, Field(gt=0, lt=0.5)] = 0.15
    """The fraction of the photos that is held out for validation, if the dataset names none."""
    test_share: Annotated[float, Field(ge=0, lt=0.5)] = 0.15
    """The fraction of the photos that is held out for the test, if the dataset has no splits."""
    split_seed: Annotated[int, Field(ge=0)] = 0
    """The seed of the splits. It is apart from `seed`, so that runs stay comparable."""
    group_pattern: re.Pattern[str] | None = None
    """Photos whose paths give the same match of this regular expression share a split."""
    labels: str | None = None
    """Which labels to use where there are several sets: a folder or file in DATA, or a format.

    The formats are coco, labelme, voc, cvat, csv, yolo and folders.
    """
    encoding: str = "utf-8"
    """The encoding of label files and lists that declare none, such as gbk or cp1251."""

    @field_validator("encoding")
    @classmethod
    def _refuse_unknown_encodings(cls, encoding: str) -> str:
        try:
            "a".encode(encoding)
        except LookupError:
            raise ValueError("Input should be an encoding, such as gbk or cp1251") from None
        return encoding


class OutlineSettings(Section):
    """How SAM outlines the boxes of classes that have no polygons."""

    objects: Annotated[int, Field(ge=0)] = 0
    """The most boxes that are outlined, those of the rarest classes first. 0 switches SAM off."""


class GeneratorSettings(Section):
    architecture: Literal["stylegan-dsad"] = "stylegan-dsad"
    """The generator's architecture."""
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
    """The length of the latent vectors z and w."""
    mapping_layers: PositiveInt = 8
    """The number of layers in the mapping network."""
    max_width: PositiveInt = 512
    """The number of channels in the coarsest blocks."""
    final_width: PositiveInt = 32
    """The channels of the finest block. Each coarser one doubles them, up to `max_width`."""
    dsam: tuple[int, ...] = (128, 256, 512)
    """The resolutions of the synthesis blocks that hold a DSAM. `[]` switches DSAM off."""
    attention_size: PositiveInt = 32
    """Spatial attention is exact up to this side. Above it, keys and values are pooled to it."""
    dsc: bool = True
    """Whether the discriminator uses depthwise separable convolutions."""
    start_resolution: Side = 8
    """The resolution at which progressive growing starts. At `resolution`, nothing grows."""
    growth_share: Annotated[float, Field(gt=0, le=1)] = 0.75
    """The fraction of the training by which the last block has faded in."""
    style_mixing: Fraction = 0.9
    """The probability that a training image takes its styles from two latent vectors."""
    steps: PositiveInt = 80_000
    """The number of optimizer steps that each generator takes."""
    batch: Annotated[int, Field(ge=2)] = 24
    """The number of images in a step, over all of a trainer's workers."""
    lr_mapping: PositiveFloat = 0.005
    """Adam's learning rate for the mapping network."""
    lr_synthesis: PositiveFloat = 0.0005
    """Adam's learning rate for the synthesis network."""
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
    """The number of trials, including the two controls: no DSAM, and the paper's placement."""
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
    def _rises(cls, bounds: Range | None) -> Range | None:
        if bounds and bounds[0] > bounds[1]:
            raise ValueError("a range is [least, greatest]")
        return bounds


Mix = Literal["paste", "gan", "paste+gan"]


class SynthSettings(Section):
    mix: Mix = "gan"
    """What is added to the real photos: real cut-outs by copy-paste, generated objects, or half
    of each."""
    images: PositiveInt = 2000
    """How many synthetic images to make."""
    objects_per_image: PositiveInt = 6
    """The most objects that are added to one image, up to twice what a photo usually has."""
    stacked_share: Fraction = 0.5
    """The probability that an outlined object is laid partly over another, if photos usually hold
    several."""
    varied_share: Fraction = 0
    """The probability that an outlined object is warped, bent anew, broken off and dusted."""
    buried_share: Fraction = 0
    """The probability that the belt's load covers parts of an outlined object."""
    decoys: Annotated[int, Field(ge=0)] = 0
    """The most pieces of plain belt that are pasted into one image as objects are, unlabelled."""
    scene_share: Fraction = 0.1
    """The fraction of generated images that are tried as whole scenes, with pseudo-labels."""
    filter: bool = True
    """Whether to drop generated objects that are in pieces, or unlike any real one in size or
    colour."""
    real_objects: bool = True
    """Whether a background's own objects keep their labels. If not, they are ignored regions."""
    max_side: Annotated[int, Field(ge=64, le=2048)] = 1024
    """Larger photos are scaled down to this before objects are placed on them, unless the
    detector's input is larger."""
    follow_camera: bool = False
    """Whether an object's size follows its new place, if the camera looks along the belt."""


class RunSettings(Section):
    """What `coalray run` trains."""

    one_detector: bool = False
    """Whether to build one detector, which takes in synthetic images as they become ready. If not,
    two train from the start, with and without them, and each gets half of the time."""


class CompareSettings(Section):
    """What `coalray compare` trains."""

    seeds: PositiveInt = 3
    """How many detectors each arm trains. They take `seed` and the numbers after it."""
    generated_only: bool = False
    """Whether to add an arm that learns from generated objects alone, as in the paper's Table 2."""
    amounts: tuple[PositiveInt, ...] = ()
    """Add an arm for each of these numbers of generated images, as in the paper's curve."""


class NetworkSettings(Section):
    """The shape of a detector: all that is needed to build it again."""

    architecture: Literal["tmrc-ssd"] = "tmrc-ssd"
    """The detector's architecture."""
    backbone: ModelName = "m-densenet"
    """`m-densenet`, trained from scratch, or the name of a pretrained timm model."""
    growth: PositiveInt = 32
    """M-DenseNet's growth rate, k. Its stem has twice as many channels."""
    dense_layers: tuple[PositiveInt, PositiveInt, PositiveInt, PositiveInt] = (6, 8, 8, 8)
    """The number of layers in each of M-DenseNet's four dense blocks."""
    head: Literal["anchors", "points"] = "anchors"
    """`anchors` is the paper's head, with the multibox loss. `points` is an anchor-free head,
    with task-aligned assignment."""
    extra_widths: tuple[Annotated[int, Field(gt=0, multiple_of=4)], ...] = (
        1024,
        512,
        256,
        256,
        256,
    )
    """The channels of conv7 to conv11. The `points` head has only conv7 to conv9."""
    fusion_widths: tuple[PositiveInt, ...] = (512, 512, 512, 512)
    """The channels of the four CLFF maps, finest first. The `points` head has only three."""
    mdcs: bool = True
    """Whether the extra layers hold the multi-branch dilated convolution structure (MDCS)."""
    clff: bool = True
    """Whether to use cross-layer feature fusion (CLFF)."""
    afm: bool = True
    """Whether to use the attention fusion module (AFM). It joins CLFF maps, so it needs `clff`."""
    anchor_scales: Annotated[tuple[PositiveFloat, ...], Field(min_length=7, max_length=7)] = (
        0.1, 0.2, 0.37, 0.54, 0.71, 0.88, 1.05,
    )  # fmt: skip
    """The anchor size on each of the six maps and an upper bound, relative to the input."""
    masks: bool = False
    """Whether a BlendMask head draws outlines. It needs the `points` head, and is left out where
    the labels have no polygons."""
    mask_bases: PositiveInt = 4
    """BlendMask's K: the number of basis maps that are blended into each mask."""
    mask_attention_size: PositiveInt = 14
    """BlendMask's M: the side of the attention maps that each candidate box predicts."""
    mask_size: Annotated[int, Field(ge=8, le=256)] = 56
    """BlendMask's R: the side of a mask, which spans its box."""
    mask_width: PositiveInt = 128
    """The channels of BlendMask's bottom module, which predicts the basis maps."""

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
    start_from: str | None = None
    """A model or a run whose weights the detectors continue from, or `scratch` for none.
    Unset, they continue from the run's live model when photos have been added."""
    size: Annotated[int, Field(ge=64, le=2048)] = 300
    """A photo is seen at about `size` x `size` pixels, or at more if `object_pixels` needs them."""
    object_pixels: Annotated[float, Field(ge=0)] = 0
    """The input grows until three in four objects of every class are so many pixels across, but
    not past the photos' own size. A large input is predicted in tiles. At 0 it never grows."""
    max_size: Annotated[int, Field(ge=64, le=8192)] = 1440
    """The input never grows past about `max_size` x `max_size` pixels."""
    window: Annotated[int, Field(ge=64, le=2048)] | None = None
    """Training sees windows of about `window` x `window` of the input's pixels, or larger ones if
    the objects need them. Unset, it sees the whole input."""
    keep_shape: bool = False
    """Whether the input has the training photos' shape, so that other shapes are letterboxed.
    Otherwise it is square, and photos are stretched to it."""
    steps: PositiveInt = 40_000
    """The number of optimizer steps that each detector takes."""
    batch: Annotated[int, Field(ge=2)] = 16
    """The number of images in a step, over all of a trainer's workers."""
    recipe: Literal["sgd-steps", "adamw-cosine"] = "sgd-steps"
    """The paper's SGD, whose rate falls in steps, or AdamW with a warm-up and a cosine decay."""
    lr_cuts: tuple[Fraction, ...] = (0.5, 0.75)
    """SGD's rate falls tenfold after each of these fractions of the training."""
    sgd_warmup_share: Fraction = 0
    """The first fraction of the training, over which SGD's rate rises from zero."""
    lr: PositiveFloat = 0.001
    """The peak learning rate."""
    average_share: Fraction = 0
    """The half-life of the weights' EMA, as a fraction of the steps so far. 0 switches it off."""
    backbone_lr_share: PositiveFloat = 1
    """The backbone's learning rate, as a fraction of `lr`."""
    drop_path: Annotated[float, Field(ge=0, lt=1)] = 0
    """Stochastic depth: how often training skips the deepest residual block of a timm backbone."""
    jitter: bool = True
    """Whether to vary a photo's zoom, position, light and contrast. Flips always apply."""
    mosaic_share: Fraction = 0
    """The fraction of a batch that is mosaics of up to nine windows, each on an object."""
    turn_share: Fraction = 0
    """The probability that a photo gets a random rotation: any angle if its objects have
    outlines, and otherwise none or a quarter turn."""
    balance: Fraction = 0
    """Class-balanced sampling: at 0 every photo is drawn equally often, and at 1 every class is."""
    background_share: Annotated[float, Field(ge=0, lt=1)] | None = None
    """The fraction of the draws that show a place with no object, in a clear photo or any other.
    Unset, clear photos are drawn as often as they occur."""
    hard_negatives: bool = False
    """Whether half of those draws go to the places where the detector gives stray boxes."""
    follow_camera: bool = False
    """Whether photos stay upright if the labels show that the camera looks along the belt."""
    synthetic_share: Annotated[float, Field(gt=0, le=1)] = 0.5
    """The fraction of each batch that is synthetic, in a detector that trains on both kinds."""
    scarce_objects: PositiveInt | None = None
    """`synthetic_share` falls in proportion once the harmonic mean of the classes' numbers of real
    objects is above this."""
    real_finish: Fraction = 0
    """The last fraction of the training, in which at most a quarter as much is synthetic."""
    mixed_precision: bool = True
    """Whether detectors may compute in bfloat16. `mixed_precision` must allow it too."""


class ClusterSettings(Section):
    """Where training runs. Changing these redoes no finished stage."""

    workers: PositiveInt | None = None
    """The data-parallel workers of each trainer. Unset, a detector has one, and a generator has
    one for each spare GPU."""
    gpus_per_worker: Fraction | None = None
    """1, a fraction to share a GPU, or 0 to use cores. Unset, it follows from the cluster."""
    trainers_per_gpu: PositiveInt = 3
    """The most trainers that share one GPU, when there are more trainers than GPUs."""
    cpus_per_worker: PositiveFloat | None = None
    """The cores of each worker. Unset, the cluster's cores are shared out."""
    checkpoint_seconds: PositiveFloat = 60
    """The time between two checkpoints."""
    retries: Annotated[int, Field(ge=0)] = 2
    """How often a failed trainer is restarted without its reaching a new checkpoint."""


class Settings(Section):
    seed: Annotated[int, Field(ge=0)] = 0
    """The seed of the initial weights, the sampling, the augmentation and the generation."""
    weights: str | None = None
    """A folder with `NAME/model.safetensors` for each pretrained model, in place of downloads."""
    mixed_precision: bool = True
    """Whether training may compute in bfloat16, on hardware that has it."""
    data: DataSettings = DataSettings()
    outlines: OutlineSettings = OutlineSettings()
    generator: GeneratorSettings = Field(default=GeneratorSettings(), validate_default=True)
    quality: QualitySettings = QualitySettings()
    sweep: SweepSettings = SweepSettings()
    synth: SynthSettings = SynthSettings()
    detector: DetectorSettings = Field(default=DetectorSettings(), validate_default=True)
    run: RunSettings = RunSettings()
    compare: CompareSettings = CompareSettings()
    cluster: ClusterSettings = ClusterSettings()

    @field_validator("generator", "detector")
    @classmethod
    def _pass_precision_on(cls, section: Section, info: ValidationInfo) -> Section:
        """Put the switch into the sections, which are all that a job and its fingerprint see."""
        if info.data.get("mixed_precision", True):
            return section
        return section.model_copy(update={"mixed_precision": False})

    def pretrained(
        self, generators: bool = True, detector: bool = True, outlines: bool = True
    ) -> set[str]:
        """Return the names of the pretrained models whose weights these stages need."""
        names = {SAM} if outlines and self.outlines.objects else set()
        if generators:
            extractor = self.quality.extractor
            names.add(TIMM_INCEPTION if extractor == INCEPTION else extractor)
            if self.generator.feature_critic:
                names.add(self.generator.feature_critic)
        if detector and self.detector.pretrained:
            names.add(self.detector.backbone)
        return names - {PIXELS}
