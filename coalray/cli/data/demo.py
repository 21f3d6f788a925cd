"""The `demo` command, which draws a small dataset."""

import shlex
from typing import Annotated

from typer import Argument, Option


def demo(
    folder: Annotated[str, Argument(metavar="DIR", help="A new or empty folder.")],
    photos: Annotated[int, Option(min=1, max=10_000, help="How many to draw.")] = 150,
) -> None:
    """Draw a small labelled set, to try coalray without photos."""
    from coalray.data.demo import draw_demo
    from coalray.store.address import open_folder

    draw_demo(open_folder(folder), photos)
    print(f"Drew {photos} belts with coal, gangue, wood, bags and iron in {folder}.")
    print(f"Train on them: coalray run {shlex.quote(folder)} --out runs/demo --minutes 9")
