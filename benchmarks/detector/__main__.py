"""The detector's published figures. Only --accuracy needs Ray.

    python -m benchmarks.detector DATA --accuracy --minutes 20 [--peer PYTHON]
    python -m benchmarks.detector DATA --speed --model MODEL --peer PYTHON [--json]
    python -m benchmarks.detector DATA --runtimes --model MODEL

Results are kept in --work, so a stopped benchmark goes on where it was.
"""

import argparse
from pathlib import Path
from typing import Any

from benchmarks.detector import quality, speed
from benchmarks.detector.peer import Peer
from benchmarks.harness.figures import figure_options, print_figures, with_training_options
from coalray.config.overrides import read_overrides
from coalray.data.index import index_dataset
from coalray.inference.card import ONNX, find_model
from coalray.store.address import open_folder


def _arguments() -> argparse.Namespace:
    parser = with_training_options(figure_options(__doc__))
    add = parser.add_argument
    add("data")
    add("--accuracy", action="store_true", help="train for --minutes, and score on test")
    add("--speed", action="store_true", help="JPEG bytes to boxes, against YOLO11n")
    add("--runtimes", action="store_true", help="ONNX Runtime, OpenVINO and fewer bits")
    add("--minutes", type=float, default=20)
    add("--model", help="for --speed and --runtimes; by default that of --accuracy")
    add("--peer", metavar="PYTHON", help="of an environment with ultralytics and onnx")
    add("--peer-weights", type=Path, metavar="FILE", help="such as yolo11n.pt")
    given = parser.parse_args()
    if not (given.accuracy or given.speed or given.runtimes):
        parser.error("name at least one benchmark")
    if given.speed and not given.peer:
        parser.error("--speed needs --peer")
    return given


def main() -> None:
    given = _arguments()
    data, overrides = index_dataset(open_folder(given.data)), read_overrides({}, given.set)
    peer = Peer(given.peer, given.peer_weights) if given.peer else None
    run = given.work / " ".join([f"{Path(given.data).name}-{given.minutes:g}", *given.set])
    figures: dict[str, Any] = {}
    if given.accuracy:
        figures["accuracy"] = quality.accuracy(data, given.minutes, overrides, peer, run)
    if given.speed or given.runtimes:
        folder, card = find_model(open_folder(given.model or run))
    if given.speed and peer:
        figures |= speed.against_yolo(folder, card, peer, data, given.work)
    if given.runtimes:
        figures["runtimes"] = speed.runtimes(card, card.read(folder, ONNX), data)
    print_figures(figures, given.json)


if __name__ == "__main__":
    main()
