"""Watches several 720p RTSP cameras, and measures the frame rates and the delay of alarms.

python -m benchmarks.plant.cameras DATA MODEL [--cameras 4] [--fps 10] [--seconds 45] [--json]

The cameras show DATA's test photos, joined and moving sideways. MediaMTX must be on PATH. It, the
cameras and the webhook share the cores with the watch.
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import psutil
from PIL import Image

from benchmarks.harness.figures import figure_options, print_figures
from benchmarks.plant.receivers import Json, WebhookReceiver
from benchmarks.plant.streams import RtspCamera, RtspServer, write_camera_clip
from coalray.data.images import decode
from coalray.data.index import index_dataset
from coalray.store.address import open_folder

_SIZE = _WIDTH, _HEIGHT = 1280, 720
_PHOTOS = 8
_PHOTOS_PER_SECOND = 1
_SETTLING_SECONDS = 8


def _frames(data: str, fps: int) -> Iterator[Image.Image]:
    index = index_dataset(open_folder(data))
    photos = index.split("test")
    chosen = photos[:: max(1, len(photos) // _PHOTOS)][:_PHOTOS]
    strip = Image.new("RGB", (_WIDTH * (len(chosen) + 1), _HEIGHT))
    for number, photo in enumerate([*chosen, chosen[0]]):
        strip.paste(decode(index.read(photo)).resize(_SIZE), (number * _WIDTH, 0))
    for left in range(0, _WIDTH * len(chosen), _WIDTH * _PHOTOS_PER_SECOND // fps):
        yield strip.crop((left, 0, left + _WIDTH, _HEIGHT))


def measure(work: Path, clip: Path, model: str, cameras: int, seconds: float) -> dict[str, Any]:
    with ExitStack() as cleanup:
        server = cleanup.enter_context(closing(RtspServer(work)))
        webhook = cleanup.enter_context(closing(WebhookReceiver()))
        settings = []
        for name in map(str, range(1, cameras + 1)):
            camera = cleanup.enter_context(closing(RtspCamera(f"{server.url}/{name}", clip)))
            settings.append({"name": name, "video": camera.url})
        plant = {"model": model, "webhook": webhook.url, "cameras": settings}
        (work / "plant.yaml").write_text(json.dumps(plant))
        command = [sys.executable, "-m", "coalray", "watch", "--config", work / "plant.yaml"]
        watch = cleanup.enter_context(psutil.Popen(command, stdout=subprocess.DEVNULL))
        cleanup.callback(watch.terminate)
        time.sleep(_SETTLING_SECONDS)
        started, _ = time.time(), watch.cpu_percent()
        time.sleep(seconds)
        cores, megabytes = watch.cpu_percent() / 100, watch.memory_info().rss / 1e6
        events = [event for event in webhook.events if event["time"] >= started]
    rows = [_row(camera["name"], events) for camera in settings]
    return {"cameras": rows, "cores used": round(cores, 2), "MB": round(megabytes)}


def _row(camera: str, events: list[Json]) -> dict[str, Any]:
    rates = [event["cameras"][camera]["fps"] for event in events if event["event"] == "heartbeat"]
    own = [event for event in events if event["camera"] == camera]
    delays = [event["received"] - event["time"] for event in own if event["event"] == "alarm"]
    return {
        "camera": camera,
        "frames per second": round(statistics.mean(rates), 1),
        "lowest over 5 s": min(rates),
        "alarms": len(delays),
        "median seconds from frame to webhook": round(statistics.median(delays), 2),
        "longest": round(max(delays), 2),
        "faults": sum(event["event"].endswith("-fault") for event in own),
    }


def main() -> None:
    parser = figure_options(__doc__)
    parser.add_argument("data")
    parser.add_argument("model", type=Path)
    parser.add_argument("--cameras", type=int, default=4)
    parser.add_argument("--fps", type=int, default=10)
    parser.add_argument("--seconds", type=float, default=45)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        work, model = Path(folder), str(given.model.resolve())
        clip = write_camera_clip(_frames(given.data, given.fps), given.fps, work / "clip.mp4")
        print_figures(measure(work, clip, model, given.cameras, given.seconds), given.json)


if __name__ == "__main__":
    main()
