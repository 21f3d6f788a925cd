"""New shapes for an object: another length, a smooth warp, and the bend of other objects."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.random import Generator as Random
from PIL import Image
from scipy import ndimage

from coalray.gan.crops import MARGIN
from coalray.gan.spines import SEGMENTS, Angles, resample

_WARP_KNOTS = 4
_WARP = 0.035
"""The standard deviation of a knot's displacement, as a fraction of the crop."""
_MIN_PIECE = 0.45
"""A piece of a long object has at least this fraction of its length."""
_BEND_GAIN_RANGE = 0.3, 1.3
_BEND_NOISE, _BEND_NOISE_SEGMENTS = 0.3, 3
"""Smooth noise on a bend: its standard deviation in radians, and the length of its blur."""
_MAX_CURVATURE = 1.0
"""A bend's radius is at least the object's breadth divided by this, so that it never folds over."""


def elastic_warp(crop: Image.Image, random: Random) -> Image.Image:
    """Displace an RGBA crop's pixels by a smooth random field (Simard et al., 2003)."""
    knots = random.normal(0, _WARP, (2, _WARP_KNOTS, _WARP_KNOTS)).astype(np.float32)
    dx, dy = (np.asarray(Image.fromarray(field).resize(crop.size)) for field in knots)
    x = np.arange(crop.width) + 0.5 + dx * crop.width
    y = np.arange(crop.height)[:, None] + 0.5 + dy * crop.height
    return resample(crop, x + 1j * y)


def broken_off(crop: Image.Image, random: Random) -> Image.Image:
    """Cut one end off a long RGBA object. The piece's image is that much less wide."""
    if random.random() < 0.5:
        crop = crop.transpose(Image.Transpose.ROTATE_180)
    piece = crop.crop((0, 0, math.ceil(random.uniform(_MIN_PIECE, 1) * crop.width), crop.height))
    alpha = piece.getchannel("A")
    alpha.paste(0, (round(piece.width * (1 + 1 / MARGIN) / 2), 0, *piece.size))
    piece.putalpha(alpha)
    return piece


def blended_bend(bends: Sequence[Angles], aspect: float, random: Random) -> Angles:
    """Blend two of the class's bends into one for an object `aspect` times as long as broad."""
    blend, weight = np.zeros(SEGMENTS), random.beta(0.5, 0.5)
    for fraction in weight, 1 - weight:
        bend = bends[int(random.integers(len(bends)))]
        side = random.choice([-1, 1])
        direction = random.choice([-1, 1])
        blend += fraction * side * (bend - bend.mean())[::direction]
    noise = ndimage.gaussian_filter1d(random.normal(size=SEGMENTS), _BEND_NOISE_SEGMENTS)
    blend = blend * random.uniform(*_BEND_GAIN_RANGE) + _BEND_NOISE * noise / noise.std()
    limit = _MAX_CURVATURE * aspect / SEGMENTS
    turns = np.diff(blend).clip(-limit, limit)
    return np.concatenate([[0], turns.cumsum()]) + random.uniform(0, math.tau)
