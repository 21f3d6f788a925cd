"""Photos of one bright shape on black, whose pixels show where its label should be."""

import torch

from coalray.data.boxes import bounds
from coalray.data.images import encode
from coalray.data.masks import fill
from coalray.data.sample import Instance, Sample
from coalray.detector.data.image_cache import ImageCache
from coalray.inference.preprocessing import Preprocessing

SIZE = 160, 96
BLOCK = 60, 40, 140, 40, 140, 80, 60, 80
ROD = 70, 40, 90, 40, 150, 100, 130, 100


def photo(*labels, polygon=BLOCK, outlined=False):
    """Draw a photo that is narrower than the input, so that it is padded."""
    polygons = (polygon,) if outlined else ()
    instances = tuple(Instance(name, bounds(polygon), polygons) for name in labels)
    picture = fill([polygon], (240, 192)).point(lambda value: value * 150 // 255)
    return Sample("", encode(picture, "PNG"), 240, 192, "train", instances)


def cache(photos, with_masks=False):
    preprocessing = Preprocessing(width=SIZE[0], height=SIZE[1], fit="pad")
    return ImageCache(photos, ["iron", "wood"], preprocessing, torch.device("cpu"), with_masks)
