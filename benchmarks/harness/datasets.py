"""Made datasets, for benchmarks and tests that are not about quality."""

import json
from pathlib import Path

import numpy as np
from PIL import Image

from coalray.data.demo import LABELS, draw_demo
from coalray.store.address import open_folder


def draw_one_class(folder: Path) -> None:
    """Draw the demo and label at most one piece of wood in a photo, so a run has one generator."""
    draw_demo(open_folder(folder), photos=60)
    document = json.loads((folder / LABELS).read_text())
    (wood,) = (kind["id"] for kind in document["categories"] if kind["name"] == "wood")
    kept = {a["image_id"]: a for a in document["annotations"] if a["category_id"] == wood}
    (folder / LABELS).write_text(json.dumps(document | {"annotations": list(kept.values())}))


def draw_many(folder: Path, photos: int) -> None:
    """Draw 320x240 photos of blotches with two boxes each, in YOLO's format and with no splits."""
    random = np.random.default_rng(0)
    folder.mkdir(parents=True)
    (folder / "classes.txt").write_text("wood\niron\n")
    for number in range(photos):
        blotches = Image.fromarray(random.integers(256, size=(12, 16, 3), dtype=np.uint8))
        blotches.resize((320, 240), Image.Resampling.BILINEAR).save(folder / f"{number}.jpg")
        rows = [
            f"{kind} {x:.3f} {y:.3f} 0.2 0.2\n"
            for kind, (x, y) in enumerate(random.uniform(0.2, 0.8, (2, 2)))
        ]
        (folder / f"{number}.txt").write_text("".join(rows))
