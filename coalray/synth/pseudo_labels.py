"""Whole generated photos, and the labels that a detector gives them."""

from dataclasses import replace

from numpy.random import Generator as Random

from coalray.data.images import decode, encode
from coalray.data.sample import Instance, Sample
from coalray.gan.models.stylegan_dsad.generator import Generator
from coalray.gan.sheets import as_picture
from coalray.gan.spec import GeneratorSpec
from coalray.inference.detector import Detector

# Not the detector's own thresholds: those come from validation, which must not shape training data.
_SURE, _SUSPECTED = 0.5, 0.25


def draw_scene(spec: GeneratorSpec, generator: Generator, random: Random) -> Sample:
    scene = as_picture(generator.draw(1, int(random.integers(2**62)))[0])
    return Sample("", encode(scene), *scene.size, "train", source="gan-scene", category=spec.label)


def model_labelled(scene: Sample, detector: Detector) -> Sample | None:
    """In the shape of the real photos. None unless it is sure of every object that it suspects."""
    width, height = detector.card.preprocessing.size
    image = encode(decode(scene.image).resize((width, height)))
    found = detector.detect(image, _SUSPECTED).predictions
    if not found or found[-1].confidence < _SURE:
        return None
    instances = tuple(Instance(item.label, item.box) for item in found)
    return replace(
        scene,
        image=image,
        width=width,
        height=height,
        instances=instances,
        category=None,
        model_labelled=True,
    )
