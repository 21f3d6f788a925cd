"""Ultralytics' YOLO11n. It is AGPL, so this runs as a program of its own, in its own environment.

PEER_PYTHON peer_yolo.py START WORK --minutes N    trains on WORK/data.yaml, and predicts its test
PEER_PYTHON peer_yolo.py START WORK --classes N --size WIDTH HEIGHT    writes WORK/yolo.onnx
"""

import argparse
import os
from pathlib import Path
from typing import Any

_SIDE = 320


def train(model: Any, work: Path, minutes: float) -> None:
    import torch

    # It would otherwise train on one core.
    model.add_callback("on_train_start", lambda _: torch.set_num_threads(os.cpu_count() or 1))
    model.train(
        data=work / "data.yaml", imgsz=_SIDE, cache="ram", time=minutes / 60, device="cpu", seed=0,
        project=work, exist_ok=True, plots=False,
    )  # fmt: skip
    model.val(
        split="test", conf=0.001, save_json=True, project=work, name="test", exist_ok=True,
        plots=False,
    )  # fmt: skip


def export(model: Any, work: Path, classes: int, width: int, height: int) -> None:
    from ultralytics.nn.tasks import DetectionModel

    if classes != len(model.names):  # COCO's 80 classes would slow its head and its NMS.
        source = model.model
        model.model = DetectionModel(source.yaml, nc=classes, verbose=False)
        model.model.load(source, verbose=False)
        model.model.args, model.model.task = source.args, "detect"
    exported = model.export(format="onnx", imgsz=(height, width), simplify=False)
    Path(exported).replace(work / "yolo.onnx")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("start", help="yolo11n.yaml, or weights")
    parser.add_argument("work", type=Path)
    parser.add_argument("--minutes", type=float)
    parser.add_argument("--classes", type=int)
    parser.add_argument("--size", type=int, nargs=2, metavar=("WIDTH", "HEIGHT"))
    given = parser.parse_args()
    os.chdir(given.work)
    os.environ.update(
        YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", YOLO_CONFIG_DIR=str(given.work)
    )
    from ultralytics import YOLO

    if given.minutes:
        train(YOLO(given.start), given.work, given.minutes)
    else:
        export(YOLO(given.start), given.work, given.classes, *given.size)


if __name__ == "__main__":
    main()
