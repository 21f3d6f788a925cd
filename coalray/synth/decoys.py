"""Pieces of plain belt, which are pasted as objects are but get no label.

If only objects had a pasted edge and shadow, a detector could learn those in place of the objects.
Dwibedi et al. (2017) call such pieces distractors.
"""

import math

import numpy as np
from numpy.random import Generator as Random

from coalray.data.boxes import area, bounds, intersection
from coalray.data.images import decode
from coalray.data.sample import Instance, Sample
from coalray.gan.crops import MARGIN, Pose, cut_out, pose_of
from coalray.synth.blending import appearance_of
from coalray.synth.canvas import ObjectCrop

_RADIUS_RANGE = 0.04, 0.16
"""A decoy's radius, as a fraction of the photo's shorter side."""
_CORNERS = 9
_CORNER_RANGE = 0.8, 1
"""Each corner is drawn in towards the centre by a factor in this range, for an uneven outline."""
_MAX_ASPECT = 2


def sample_decoy(photo: Sample, random: Random) -> tuple[ObjectCrop, Pose] | None:
    """Cut a lump-shaped piece out of a photo, or return None if it would touch an object."""
    radius = random.uniform(*_RADIUS_RANGE) * min(photo.width, photo.height)
    angles = (np.arange(_CORNERS) + random.random(_CORNERS)) * math.tau / _CORNERS
    corners = np.cos(angles) + 1j * np.sin(angles) / random.uniform(1, _MAX_ASPECT)
    radii = radius * random.uniform(*_CORNER_RANGE, _CORNERS)
    corners *= radii * np.exp(1j * random.uniform(0, math.tau))
    corners += complex(*random.uniform(radius, np.array([photo.width, photo.height]) - radius))
    polygon = tuple(np.stack([corners.real, corners.imag], axis=1).ravel().tolist())
    piece = Instance("", bounds(polygon), (polygon,))
    pose = pose_of(piece, outlined=True)
    reach = pose.bounding_box(MARGIN)
    if any(area(intersection(reach, other.box)) for other in photo.instances):
        return None
    picture = decode(photo.image)
    image = cut_out(picture, piece, pose.crop_size, outlined=True)
    turned = pose._replace(angle=random.uniform(0, math.tau))
    return ObjectCrop("", image, appearance_of(picture, piece)), turned
