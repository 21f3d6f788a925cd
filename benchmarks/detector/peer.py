"""Training and scoring YOLO11n on the same photos and splits as coalray, by the same code."""

import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from coalray.data.detections import Detection, Detections, ImageSize
from coalray.data.formats.writing import write_dataset
from coalray.data.index import DatasetIndex
from coalray.evaluation.coco import Evaluation
from coalray.evaluation.scores import Scores
from coalray.store.address import open_folder


@dataclass(frozen=True)
class Peer:
    python: str
    """The interpreter of an environment that has ultralytics and onnx."""
    weights: Path | None

    @property
    def title(self) -> str:
        return f"YOLO11n from {self.weights.name if self.weights else 'scratch'}"

    def scores(self, data: DatasetIndex, minutes: float, work: Path) -> Scores:
        photos, others = data.split("test"), data.split("train") + data.split("val")
        results = work / "test/predictions.json"
        if not results.exists():
            write_dataset(data.samples(photos + others), data.classes, "yolo", open_folder(work))
            self._run(work, f"--minutes={minutes}")
        found = [
            Detections(image=ImageSize(width=photo.width, height=photo.height), predictions=[])
            for photo in photos
        ]
        for row in sorted(json.loads(results.read_text()), key=lambda row: -row["score"]):
            number = int(row["image_id"].removeprefix("real-")) - 1
            found[number].predictions.append(_detection(row, data.classes))
        truth = [photo.instances for photo in photos]
        return Evaluation(truth, found, dict.fromkeys(data.classes, 0.25)).scores()

    def graph(self, classes: int, size: tuple[int, int], work: Path) -> bytes:
        """Export it for an input of this width and height, in a folder of its own within `work`."""
        width, height = size
        work = work / f"{self.title}, {classes} classes, {width}x{height}"
        if not (work / "yolo.onnx").exists():
            work.mkdir(parents=True, exist_ok=True)
            self._run(work, f"--classes={classes}", "--size", str(width), str(height))
        return (work / "yolo.onnx").read_bytes()

    def _run(self, work: Path, *options: str) -> None:
        script = Path(__file__).with_name("peer_yolo.py")
        start = self.weights.resolve() if self.weights else "yolo11n.yaml"
        command = [self.python, "-P", script, start, work.resolve(), *options]
        subprocess.run([str(part) for part in command], stdout=sys.stderr, check=True)


def _detection(row: dict[str, Any], classes: list[str]) -> Detection:
    left, top, width, height = row["bbox"]
    number = row["category_id"] - 1
    place = {"x": left + width / 2, "y": top + height / 2, "width": width, "height": height}
    names = {"class": classes[number], "class_id": number}
    return Detection.model_validate({**place, **names, "confidence": row["score"]})
