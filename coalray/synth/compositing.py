"""One crop onto one photo. Its box and outline are known because we put it there."""

import numpy as np
from PIL import Image, ImageFilter

from coalray.data.masks import fill, trace
from coalray.data.sample import Box, Instance, area, bounds, intersection
from coalray.gan.crops import MARGIN, Pose

_EDGE_BLUR = 0.6
_LEAST_FILL = 0.15
"""A mask that covers less of its rectangle than this is a generator's slip, not an object."""


def extent(pose: Pose, margin: float = 1) -> Box:
    """The box around a pose's rectangle."""
    cos, sin = abs(np.cos(pose.angle)), abs(np.sin(pose.angle))
    across = margin * float(pose.length * cos + pose.breadth * sin) / 2
    down = margin * float(pose.length * sin + pose.breadth * cos) / 2
    return pose.x - across, pose.y - down, pose.x + across, pose.y + down


def paste(photo: Image.Image, crop: Image.Image, pose: Pose, label: str) -> Instance | None:
    """Draw the crop into the photo: through its mask if it is RGBA, else blended at its rim.

    Gives None, and leaves the photo alone, if the mask holds no object.
    """
    frame = (0, 0, *photo.size)
    left, top, right, bottom = map(round, intersection(extent(pose, MARGIN), frame))
    to_crop = np.linalg.inv(pose.from_crop(*pose.crop_size)) @ [
        [1, 0, left],
        [0, 1, top],
        [0, 0, 1],
    ]

    def placed(layer: Image.Image) -> Image.Image:
        return layer.resize(pose.crop_size, Image.Resampling.BICUBIC).transform(
            (right - left, bottom - top),
            Image.Transform.AFFINE,
            to_crop[:2].ravel().tolist(),
            Image.Resampling.BICUBIC,
        )

    colours = placed(crop.convert("RGB"))
    if crop.mode == "RGBA":
        rings = trace(np.asarray(placed(crop.getchannel("A"))) > 127)
        ring = max(rings, key=lambda part: area(bounds(part)), default=None)
        mask = fill([ring] if ring else [], colours.size)
        if not ring or mask.histogram()[255] < _LEAST_FILL * pose.length * pose.breadth:
            return None
        alpha = mask.filter(ImageFilter.GaussianBlur(_EDGE_BLUR))
        outline = tuple(value + (left, top)[index % 2] for index, value in enumerate(ring))
        instance = Instance(label, bounds(outline), (outline,))
    else:
        alpha = placed(_rim())
        colours = _lit_like(colours, photo.crop((left, top, right, bottom)), alpha)
        instance = Instance(label, intersection(extent(pose), frame))
    photo.paste(colours, (left, top), alpha)
    return instance


def _rim() -> Image.Image:
    """Opaque over the object, fading to nothing across the margin around it."""
    from_edge = 1 - np.abs(np.linspace(-1, 1, 128))
    ramp = (from_edge / (1 - 1 / MARGIN)).clip(0, 1)
    return Image.fromarray((255 * np.outer(ramp, ramp)).astype(np.uint8))


def _lit_like(colours: Image.Image, belt: Image.Image, alpha: Image.Image) -> Image.Image:
    """The margin is belt in both, so its mean colour says how the light differs."""
    rim = (np.asarray(alpha) > 0) & (np.asarray(alpha) < 255)
    if not rim.any():
        return colours
    ours, theirs = np.asarray(colours, dtype=np.float32), np.asarray(belt, dtype=np.float32)
    gain = (theirs[rim].mean(axis=0) + 1) / (ours[rim].mean(axis=0) + 1)
    return Image.fromarray((ours * gain.clip(0.5, 2)).clip(0, 255).astype(np.uint8))
