"""Drawing images from one of a run's generators, with no dataset."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from coalray.data.sample import class_key
from coalray.errors import UserError
from coalray.gan.models.interface import Generator
from coalray.gan.sheets import to_pil
from coalray.gan.stored import GeneratorManifest, load_generator
from coalray.store import layout
from coalray.store.address import open_folder
from coalray.store.folder import Folder
from coalray.store.run_file import RunFile


def sample(run: str | Path, class_name: str, count: int = 1, seed: int = 0) -> list[Image.Image]:
    """Draw images of one class from a run's generator. They are RGBA if it draws outlines.

    The same seed gives the same images, and a greater count only adds to them.
    """
    return list(draw_images(find_generator(open_folder(run), class_name), count, seed))


def find_generator(run: Folder, class_name: str) -> Generator:
    """Load the run's current generator of a class, or `multi`, which draws whole photos."""
    run_file = RunFile.find(run)
    if not run_file:
        raise UserError(f"{run} is not a run folder. Give the --out of a training command.")
    finished = {}
    for stage, path in sorted(run_file.outputs.items()):
        if stage.startswith(f"{layout.GENERATORS}/"):
            manifest = GeneratorManifest.find(run / path)
            if manifest and not manifest.spec.pool:
                finished[manifest.spec.title] = run / path
    if not finished:
        raise UserError(f"{run} has no finished generator. `coalray train-generators` trains them.")
    for title, folder in finished.items():
        if class_key(title) == class_key(class_name):
            return load_generator(folder)[1]
    raise UserError(f"{run} has no generator of {class_name}. It has {', '.join(finished)}.")


def draw_images(generator: Generator, count: int, seed: int) -> Iterator[Image.Image]:
    """Draw one image at a time, so that each depends only on the seed and on its number."""
    if count < 1 or seed < 0:
        raise UserError(
            f"The count must be 1 or more and the seed 0 or more, not {count} and {seed}."
        )
    seeds = np.random.SeedSequence(seed).generate_state(count)
    return (to_pil(generator.draw(1, own_seed)[0]) for own_seed in seeds.tolist())
