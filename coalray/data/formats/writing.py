"""Writing samples as a dataset that other training programs can read."""

import csv
import io
import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, Literal

import yaml

from coalray.data.boxes import area, polygon_area
from coalray.data.formats.outputs import EXPORT_TABLE
from coalray.data.sample import SPLITS, Instance, Sample
from coalray.store.folder import Folder, safe_name

Format = Literal["coco", "yolo", "folders"]
INDEX = EXPORT_TABLE
"""The table of all written images. It is written last, so it marks a finished export."""

_PNG_SIGNATURE = b"\x89PNG"


def write_dataset(
    samples: Iterable[Sample], classes: Sequence[str], kind: Format, out: Folder
) -> None:
    """Write the images, then their labels in the given format, then `images.csv`."""
    written: dict[str, Sample] = {}
    for number, sample in enumerate(samples, start=1):
        path = _image_path(sample, number, kind)
        out.write(path, sample.image)
        written[path] = replace(sample, image=b"")  # Only the labels stay in memory.
    if kind == "coco":
        _write_coco(written, classes, out)
    elif kind == "yolo":
        _write_yolo(written, classes, out)
    _write_index(written, out)


def _image_path(sample: Sample, number: int, kind: Format) -> str:
    """Name an image after its source, so that synthetic images stand out."""
    folder = f"images/{sample.split}"
    if kind == "folders":
        folder += f"/{safe_name(sample.category or '')}"
    suffix = "png" if sample.image.startswith(_PNG_SIGNATURE) else "jpg"
    return f"{folder}/{sample.source}-{number:07d}.{suffix}"


def _write_index(written: dict[str, Sample], out: Folder) -> None:
    text = io.StringIO()
    table = csv.writer(text)
    table.writerow(["file", "split", "source", "synthetic", "model_labelled", "id"])
    for path, sample in written.items():
        synthetic, model_labelled = int(sample.source != "real"), int(sample.model_labelled)
        table.writerow([path, sample.split, sample.source, synthetic, model_labelled, sample.id])
    # Spreadsheets need the byte-order mark to recognise UTF-8.
    out.write(INDEX, text.getvalue().encode("utf-8-sig"))


def _write_coco(written: dict[str, Sample], classes: Sequence[str], out: Folder) -> None:
    categories = [{"id": number, "name": name} for number, name in enumerate(classes, start=1)]
    documents: dict[str, dict[str, Any]] = {}
    for image_id, (path, sample) in enumerate(written.items(), start=1):
        document = documents.setdefault(
            sample.split, {"info": {}, "categories": categories, "images": [], "annotations": []}
        )
        document["images"].append(
            {
                "id": image_id,
                "file_name": path.rpartition("/")[2],
                "width": sample.width,
                "height": sample.height,
                "source": sample.source,
                "synthetic": sample.source != "real",
                "model_labelled": sample.model_labelled,
            }
        )
        for instance in sample.instances:
            ids = {"id": len(document["annotations"]) + 1, "image_id": image_id}
            document["annotations"].append(ids | coco_annotation(instance, classes))
    for split, document in documents.items():
        out.write(f"annotations/instances_{split}.json", json.dumps(document).encode())


def coco_annotation(instance: Instance, classes: Sequence[str]) -> dict[str, Any]:
    """Return all of an annotation but its ids. Categories are numbered from 1."""
    x0, y0, x1, y1 = instance.box
    outlined_area = sum(map(polygon_area, instance.polygons))
    return {
        "category_id": classes.index(instance.label) + 1,
        "bbox": [round(value, 3) for value in (x0, y0, x1 - x0, y1 - y0)],
        "segmentation": [[round(value, 3) for value in polygon] for polygon in instance.polygons],
        "area": round(outlined_area or area(instance.box), 1),
        "iscrowd": int(instance.ignored),
    }


def _write_yolo(written: dict[str, Sample], classes: Sequence[str], out: Folder) -> None:
    for path, sample in written.items():
        rows = [_yolo_row(instance, sample, classes) for instance in sample.objects]
        stem = path.replace("images", "labels", 1).rpartition(".")[0]
        out.write(f"{stem}.txt", "".join(rows).encode())
    splits = {sample.split for sample in written.values()}
    folders: dict[str, object] = {split: f"images/{split}" for split in SPLITS if split in splits}
    out.write("data.yaml", yaml.safe_dump({**folders, "names": list(classes)}).encode())


def _yolo_row(instance: Instance, sample: Sample, classes: Sequence[str]) -> str:
    x0, y0, x1, y1 = instance.scaled(1 / sample.width, 1 / sample.height).box
    centre_and_size = (x0 + x1) / 2, (y0 + y1) / 2, x1 - x0, y1 - y0
    numbers = " ".join(f"{value:.7f}" for value in centre_and_size)
    return f"{classes.index(instance.label)} {numbers}\n"
