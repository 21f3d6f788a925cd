"""The settings of a detector: its network and its training."""

from typing import Annotated, Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from coalray.config.section import Fraction, ModelName, Section

SCRATCH = "scratch"
"""The value of `detector.start_from` that never continues from a model."""
M_DENSENET, DARKNET_TINY = "m-densenet", "darknet-tiny"
"""The backbones that are trained from scratch."""

DetectorArchitecture = Literal["tmrc-ssd", "ssd", "dssd", "yolov3", "yolov3-tiny", "faster-rcnn"]


class NetworkSettings(Section):
    """The shape of a detector: all that is needed to build it again."""

    architecture: DetectorArchitecture = "tmrc-ssd"
    """`tmrc-ssd`, or one of its paper's baselines: `ssd`, `dssd`, `yolov3`, `yolov3-tiny` or
    `faster-rcnn`. A baseline reads none of the settings from `head` to `mask_width`."""
    backbone: ModelName = M_DENSENET
    """`m-densenet` or `darknet-tiny`, trained from scratch, or a pretrained timm model's name."""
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
    width_multiplier: Annotated[float, Field(gt=0, le=4)] = 1
    """Scales the published channels of a baseline's layers, apart from its backbone."""
    smallest_anchor: Annotated[float, Field(ge=4, le=64)] | None = None
    """The side in pixels of the smallest anchors of `ssd`, `dssd` and `faster-rcnn`. Unset, it is
    the published 30, 30 and 128."""
    proposals: Annotated[int, Field(ge=32, le=1000)] = 300
    """How many regions of an input `faster-rcnn` classifies."""

    @property
    def pretrained(self) -> bool:
        return self.backbone not in (M_DENSENET, DARKNET_TINY)

    @property
    def backbone_model(self) -> str:
        """The backbone's name without the tag of its weights, such as `resnet101`."""
        return self.backbone.partition(".")[0]

    @property
    def can_draw_outlines(self) -> bool:
        return self.architecture == "tmrc-ssd" and self.head == "points"

    @property
    def can_train_on_windows(self) -> bool:
        """Whether it may be served at another size. TMRC-SSD's anchors grow with the input."""
        return self.architecture != "tmrc-ssd" or self.head == "points"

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
    """Whether half of the background draws go to places where the detector gives stray boxes."""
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
