"""Drawn film of a clear belt, with stains that the colour model takes for objects."""

import numpy as np
from PIL import Image

from benchmarks.plant.belt import SIDE, SIZE, STEP, save_colour_model
from benchmarks.plant.streams import write_camera_clip
from coalray.evaluation.thresholds import LEVELS, Calibration, Curve
from coalray.inference.card import ModelCard
from coalray.store.address import open_folder

FPS = 10
IRON, WOOD = 0, 1


def clear_frames(count, stains=None, seed=0):
    """`stains` maps the frame in which a stain enters to its class and its strength, up to 1."""
    width, height = SIZE
    shape = (count * STEP + height) // 4, width // 4
    grey = np.random.default_rng(seed).integers(60, 120, shape, np.uint8)
    belt = grey.repeat(4, axis=0).repeat(4, axis=1)[..., None].repeat(3, axis=2)
    for number, (channel, strength) in (stains or {}).items():
        top = number * STEP + height
        belt[top : top + SIDE, 32 : 32 + SIDE] = np.eye(3)[channel] * 255 * strength
    return [Image.fromarray(belt[n * STEP : n * STEP + height]) for n in range(count)]


def write_film(path, count=100, stains=None, seed=0):
    path.parent.mkdir(parents=True, exist_ok=True)
    return write_camera_clip(clear_frames(count, stains, seed), FPS, path)


def write_photos(path, pictures):
    path.mkdir(parents=True, exist_ok=True)
    for number, picture in enumerate(pictures):
        picture.save(path / f"{number}.png")
    return path


def save_calibrated_model(path, threshold=0.4):
    """On validation, the model gave each class's 99 objects the confidences 0.01 to 0.99."""
    folder = open_folder(save_colour_model(path))
    card = ModelCard.load(folder)
    curve = Curve(objects=99, hits=list(range(99, 0, -1)), false_alarms=[0] * len(LEVELS))
    card.calibration = Calibration(photos=100, curves=dict.fromkeys(card.classes, curve))
    card.thresholds = dict.fromkeys(card.classes, threshold)
    card.save(folder)
    return path
