"""One scene, saved in each label format."""

import io
import json

import numpy as np
from PIL import Image

from coalray.data.index import index_dataset
from coalray.store.address import open_folder

SIZE = 80, 50
OBJECTS = [("wood", (8, 5, 40, 25)), ("iron", (48, 30, 72, 45))]


def picture(seed=0):
    coarse = np.random.default_rng(seed).integers(256, size=(5, 8, 3), dtype=np.uint8)
    return Image.fromarray(coarse).resize(SIZE, Image.Resampling.BILINEAR)


def mask():
    image = Image.new("L", SIZE)
    image.paste(255, OBJECTS[0][1])
    return image


def saved(image, kind="PNG", **options):
    buffer = io.BytesIO()
    image.save(buffer, kind, **options)
    return buffer.getvalue()


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, Image.Image):
        content.save(path)
    elif isinstance(content, bytes):
        path.write_bytes(content)
    else:
        path.write_text(content if isinstance(content, str) else json.dumps(content), "utf-8")


def coco(objects=OBJECTS, name="a.jpg", **annotation):
    labels = sorted({label for label, _ in objects})
    return {
        "images": [{"id": 0, "file_name": name, "width": SIZE[0], "height": SIZE[1]}],
        "categories": [{"id": 7 * n, "name": label} for n, label in enumerate([*labels, "unused"])],
        "annotations": [
            {"image_id": "0", "category_id": 7 * labels.index(label), "bbox": [x, y, u - x, v - y]}
            | annotation
            for label, (x, y, u, v) in objects
        ],
    }


def voc(objects=OBJECTS, size=SIZE, extra=""):
    boxes = "".join(
        f"<object><name>{label}</name>{extra}<bndbox><xmin>{x}</xmin><ymin>{y}</ymin>"
        f"<xmax>{u}</xmax><ymax>{v}</ymax></bndbox></object>"
        for label, (x, y, u, v) in objects
    )
    sides = f"<size><width>{size[0]}</width><height>{size[1]}</height></size>"
    return f"<annotation><filename>stale</filename>{sides}{boxes}</annotation>"


def labelme(objects=OBJECTS, **fields):
    shapes = [
        {"label": label, "shape_type": "rectangle", "points": [[u, y], [x, v]]}
        for label, (x, y, u, v) in objects
    ]
    return {"shapes": shapes, "imagePath": "..\\photos\\a.jpg"} | fields


def yolo(objects=OBJECTS):
    width, height = SIZE
    return "".join(
        f"{['wood', 'iron'].index(label)}.0 {(x + u) / 2 / width} {(y + v) / 2 / height} "
        f"{(u - x) / width} {(v - y) / height}\r\n"
        for label, (x, y, u, v) in objects
    )


def read(root, files, *settings):
    """Write the files under `root`, and index that folder."""
    for name, content in files.items():
        write(root / name, content)
    return index_dataset(open_folder(root), *settings)


def boxes(photo):
    return [(item.label, item.box) for item in photo.objects]


def kinds(data):
    return [problem.kind for problem in data.problems]


# One usable photo, so that a dataset is not refused when its other photos are left out.
GOOD = {"good.jpg": picture(9), "good.xml": voc()}
