"""YOLO11n on the same photos and splits, and through the same scoring, as coalray."""

import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from coalray.data.sample import SPLITS
from coalray.data.storage import open_folder
from coalray.data.survey import Survey
from coalray.detector.detections import Detection, Detections, ImageSize
from coalray.detector.scores import Scores
from coalray.detector.scoring import Evaluation


@dataclass(frozen=True)
class Peer:
    python: str
    """Of an environment that has ultralytics and onnx."""
    weights: Path | None

    @property
    def title(self) -> str:
        return f"YOLO11n from {self.weights.name if self.weights else 'scratch'}"

    def scores(self, data: Survey, minutes: float, work: Path) -> Scores:
        if not (results := work / "test/predictions.json").exists():
            _write_yolo(data, work)
            self._run(work, f"--minutes={minutes}")
        photos = data.split("test")
        found = [
            Detections(image=ImageSize(width=photo.width, height=photo.height), predictions=[])
            for photo in photos
        ]
        for row in sorted(json.loads(results.read_text()), key=lambda row: -row["score"]):
            found[row["image_id"]].predictions.append(_detection(row, data.classes))
        truth = [photo.instances for photo in photos]
        return Evaluation(truth, found, dict.fromkeys(data.classes, 0.25)).scores()

    def graph(self, classes: int, work: Path) -> bytes:
        if not (work / "yolo.onnx").exists():
            work.mkdir(parents=True, exist_ok=True)
            self._run(work, f"--classes={classes}")
        return (work / "yolo.onnx").read_bytes()

    def _run(self, work: Path, option: str) -> None:
        script = Path(__file__).with_name("peer_yolo.py")
        start = self.weights.resolve() if self.weights else "yolo11n.yaml"
        command = [self.python, "-P", script, start, work.resolve(), option]
        subprocess.run([str(part) for part in command], stdout=sys.stderr, check=True)


def _detection(row: dict[str, Any], classes: list[str]) -> Detection:
    (left, top, width, height), number = row["bbox"], row["category_id"] - 1
    place = {"x": left + width / 2, "y": top + height / 2, "width": width, "height": height}
    names = {"class": classes[number], "class_id": number}
    return Detection.model_validate({**place, **names, "confidence": row["score"]})


def _write_yolo(data: Survey, work: Path) -> None:
    folder, classes = open_folder(work), data.classes
    for split in SPLITS:
        for number, sample in enumerate(data.samples(data.split(split))):
            lines = []
            for item in sample.objects:
                x0, y0, x1, y1 = item.scaled(1 / sample.width, 1 / sample.height).box
                place = f"{(x0 + x1) / 2} {(y0 + y1) / 2} {x1 - x0} {y1 - y0}"
                lines.append(f"{classes.index(item.label)} {place}\n")
            suffix = "png" if sample.image.startswith(b"\x89PNG") else "jpg"
            folder.write(f"images/{split}/{number}.{suffix}", sample.image)
            folder.write(f"labels/{split}/{number}.txt", "".join(lines).encode())
    index: dict[str, object] = {split: f"images/{split}" for split in SPLITS}
    index |= {"path": str(folder), "names": classes}
    folder.write("data.yaml", yaml.safe_dump(index).encode())
