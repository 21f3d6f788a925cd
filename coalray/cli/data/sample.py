"""The `sample` command, which draws images from one generator."""

from typing import Annotated

from typer import Option

from coalray.cli.options import Run
from coalray.errors import UserError


def sample(
    run: Run,
    class_name: Annotated[
        str, Option("--class", metavar="CLASS", help="A class, or multi for whole photos.")
    ],
    count: Annotated[int, Option(min=1, max=1_000_000, help="How many to draw.")] = 16,
    out: Annotated[str, Option(metavar="DIR", help="A folder for the images.")] = "samples",
    seed: Annotated[int, Option(min=0, help="Another seed gives other images.")] = 0,
) -> None:
    """Draw images from one of a run's generators, as PNG files."""
    from coalray.data.images import encode
    from coalray.gan.sampling import draw_images, find_generator
    from coalray.store.address import open_folder
    from coalray.store.folder import safe_name

    generator = find_generator(open_folder(run), class_name)
    folder = open_folder(out)
    prefix = f"{safe_name(class_name)}-seed{seed}"
    names = [f"{prefix}-{number:06d}.png" for number in range(1, count + 1)]
    for name in names:
        if folder.has(name):
            raise UserError(f"{out} already holds {name}. Give another --seed or --out.")
    for name, image in zip(names, draw_images(generator, count, seed), strict=True):
        folder.write(name, encode(image, "PNG"))
    print(f"Drew {count} synthetic images of {class_name}. See {out}.")
