"""Samples as a dataset that other trainers read."""

import csv
import io
import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal

import yaml

from coalray.data.boxes import area
from coalray.data.sample import SPLITS, Instance, Sample
from coalray.store.folder import Folder, safe_name

Format = Literal["coco", "yolo", "folders"]
INDEX = "images.csv"


def write_dataset(
    samples: Iterable[Sample], classes: Sequence[str], kind: Format, out: Folder
) -> None:
    """`images.csv` comes last. Names begin with the source, so that synthetic images stand out."""
    index = csv.writer(text := io.StringIO())
    index.writerow(["file", "split", "source", "synthetic", "model_labelled", "id"])

    def stored() -> Iterator[tuple[str, Sample]]:
        for number, sample in enumerate(samples, start=1):
            suffix = "png" if sample.image.startswith(b"\x89PNG") else "jpg"
            inner = f"{safe_name(sample.category or '')}/" if kind == "folders" else ""
            path = f"images/{sample.split}/{inner}{sample.source}-{number:07d}.{suffix}"
            out.write(path, sample.image)
            marks = int(sample.source != "real"), int(sample.model_labelled)
            index.writerow([path, sample.split, sample.source, *marks, sample.id])
            yield path, sample

    if kind == "folders":
        for _ in stored():
            pass
    else:
        (_write_coco if kind == "coco" else _write_yolo)(stored(), classes, out)
    out.write(INDEX, text.getvalue().encode("utf-8-sig"))  # the mark is for spreadsheets


def _write_coco(stored: Iterable[tuple[str, Sample]], classes: Sequence[str], out: Folder) -> None:
    categories = [{"id": number, "name": name} for number, name in enumerate(classes, start=1)]
    documents: dict[str, dict[str, Any]] = {}
    for number, (path, sample) in enumerate(stored, start=1):
        document = documents.setdefault(
            sample.split, {"info": {}, "categories": categories, "images": [], "annotations": []}
        )
        document["images"].append(
            {
                "id": number,
                "file_name": path.rpartition("/")[2],
                "width": sample.width,
                "height": sample.height,
                "source": sample.source,
                "synthetic": sample.source != "real",
                "model_labelled": sample.model_labelled,
            }
        )
        for item in sample.instances:
            ids = {"id": len(document["annotations"]) + 1, "image_id": number}
            document["annotations"].append(ids | _annotation(item, classes))
    for split, document in documents.items():
        out.write(f"annotations/instances_{split}.json", json.dumps(document).encode())


def _annotation(item: Instance, classes: Sequence[str]) -> dict[str, Any]:
    x0, y0, x1, y1 = item.box
    outlined = sum(
        abs(sum(r[n - 2] * r[n + 1] - r[n] * r[n - 1] for n in range(0, len(r), 2))) / 2
        for r in item.polygons
    )
    return {
        "category_id": classes.index(item.label) + 1,
        "bbox": [round(value, 3) for value in (x0, y0, x1 - x0, y1 - y0)],
        "segmentation": [[round(value, 3) for value in polygon] for polygon in item.polygons],
        "area": round(outlined or area(item.box), 1),
        "iscrowd": int(item.ignored),
    }


def _write_yolo(stored: Iterable[tuple[str, Sample]], classes: Sequence[str], out: Folder) -> None:
    splits = set()
    for path, sample in stored:
        rows = []
        for item in sample.objects:
            x0, y0, x1, y1 = item.scaled(1 / sample.width, 1 / sample.height).box
            values = (x0 + x1) / 2, (y0 + y1) / 2, x1 - x0, y1 - y0
            rows.append(f"{classes.index(item.label)} {' '.join(f'{v:.7f}' for v in values)}\n")
        name = path.replace("images", "labels", 1).rpartition(".")[0]
        out.write(f"{name}.txt", "".join(rows).encode())
        splits.add(sample.split)
    places: dict[str, object] = {split: f"images/{split}" for split in SPLITS if split in splits}
    out.write("data.yaml", yaml.safe_dump({**places, "names": list(classes)}).encode())
