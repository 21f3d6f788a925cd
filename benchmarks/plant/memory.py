"""Measures the memory of `coalray watch` over many frames.

python -m benchmarks.plant.memory [--frames 100000] [--json]

So that it takes minutes, the frames are 160x120, the model only looks for colours, and the video is
a recording, which is watched at full speed. One frame in a hundred raises an alarm.
"""

import json
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path
from typing import Any

import psutil
from PIL import Image

from benchmarks.harness.figures import figure_options, print_figures
from benchmarks.plant.belt import belt_frame, save_colour_model
from benchmarks.plant.receivers import WebhookReceiver
from benchmarks.plant.streams import write_camera_clip

_FPS = 10
_LOOP_FRAMES, _COLOURED_FRAMES = 200, 20
_READINGS = 10


def _frame(number: int) -> Image.Image:
    picture = belt_frame(number)
    return picture if number < _COLOURED_FRAMES else picture.convert("L").convert("RGB")


def measure(work: Path, frames: int) -> list[dict[str, Any]]:
    # Raw H.264 streams can be joined end to end. One more loop outlasts the last reading.
    loop = write_camera_clip(map(_frame, range(_LOOP_FRAMES)), _FPS, work / "loop.h264")
    (work / "belt.h264").write_bytes(loop.read_bytes() * (frames // _LOOP_FRAMES + 1))
    command = [sys.executable, "-m", "coalray", "watch", save_colour_model(work / "model")]
    command += [work / "belt.h264", "--snapshots", work / "alarms", "--snapshot-mb=5"]
    rows: list[dict[str, Any]] = []
    with (
        closing(WebhookReceiver()) as webhook,
        psutil.Popen([*command, "--webhook", webhook.url], stdout=subprocess.PIPE) as watch,
    ):
        for events, line in enumerate(watch.stdout, start=1):
            frame = round(json.loads(line)["time"] * _FPS)
            if frame >= (len(rows) + 1) * frames / _READINGS:
                megabytes = round(watch.memory_info().rss / 1e6, 1)
                rows.append({"frames": frame, "events": events, "MB": megabytes})
    return rows


def main() -> None:
    parser = figure_options(__doc__)
    parser.add_argument("--frames", type=int, default=100_000)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as work:
        print_figures({"memory": measure(Path(work), given.frames)}, given.json)


if __name__ == "__main__":
    main()
