"""The settings of synthetic images, and of the outlines that their objects need."""

from typing import Annotated, Literal

from pydantic import Field, PositiveInt

from coalray.config.section import Fraction, Section

SAM = "facebook/sam2.1-hiera-tiny"


class OutlineSettings(Section):
    """How SAM outlines the boxes of classes that have no polygons."""

    objects: Annotated[int, Field(ge=0)] = 0
    """The most boxes that are outlined, those of the rarest classes first. 0 switches SAM off."""


Mix = Literal["paste", "gan", "paste+gan"]


class SynthSettings(Section):
    mix: Literal[Mix, "auto"] = "gan"
    """What is added to the real photos: real cut-outs by copy-paste, generated objects, or half
    of each. `auto` is `paste`, until generators are asked for by a command or a `generator.`
    setting, and from then on `paste+gan`."""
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
    """The most pieces of plain belt that are pasted into one image. They get no label, so that the
    detector does not learn to look for pasted edges."""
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
