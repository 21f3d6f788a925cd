"""Kills a watch and cuts off its receivers, and then compares what they got with its history.

python -m benchmarks.plant.outages [--failures 24] [--json]
"""

import json
import math
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import closing
from itertools import cycle, islice
from pathlib import Path
from typing import Any

from benchmarks.harness.figures import figure_options, print_figures
from benchmarks.plant.belt import belt_frame, save_colour_model
from benchmarks.plant.receivers import Broker, Json, WebhookReceiver
from benchmarks.plant.streams import MjpegCamera
from coalray.video.history.database import EventStore

_FAILURES = "webhook", "kill", "broker", "kill"
_ANSWER_SECONDS = 0.15
"""The webhook is slow, so that many kills come while an event is under way."""
_CATCH_UP_SECONDS = 120


class _Plant:
    def __init__(self, work: Path, camera: str, webhook: WebhookReceiver, broker: Broker) -> None:
        self.work, self.webhook, self.broker = work, webhook, broker
        settings = {
            "model": str(save_colour_model(work / "model")),
            "webhook": webhook.url,
            "mqtt": broker.url,
            "heartbeat": 1,
            "late_after": 2,
            "cameras": [
                {"name": "belt", "video": camera, "alarms": {"iron": "stop", "wood": "warn"}}
            ],
        }
        (work / "plant.yaml").write_text(json.dumps(settings))
        self.webhook.answer = self._answer
        self._webhook_is_up = True
        self.start()

    def start(self) -> None:
        """Start the watch, and wait for its first alarm."""
        earlier = self._printed_alarms()
        command = [sys.executable, "-m", "coalray", "watch", f"--config={self.work}/plant.yaml"]
        with (self.work / "stdout").open("ab") as stdout:
            self.process = subprocess.Popen(command, stdout=stdout, stderr=subprocess.DEVNULL)
        while self._printed_alarms() == earlier and self.process.poll() is None:
            time.sleep(0.05)

    def fail(self, kind: str, seconds: float) -> None:
        if kind == "kill":
            self.process.kill()
            self.process.wait()
            self.start()
        elif kind == "webhook":
            self._webhook_is_up = False
            time.sleep(seconds)
            self._webhook_is_up = True
        else:
            self.broker.stop()
            time.sleep(seconds)
            self.broker.start()

    def printed(self) -> list[Json]:
        path = self.work / "stdout"
        lines = path.read_text().split("\n")[:-1] if path.exists() else []
        return [json.loads(line) for line in lines]

    def _printed_alarms(self) -> int:
        return sum(event["event"] == "alarm" for event in self.printed())

    def _answer(self, _event: Json) -> int:
        time.sleep(_ANSWER_SECONDS)
        return 204 if self._webhook_is_up else 503


def measure(work: Path, failures: int) -> list[dict[str, Any]]:
    """Return a row for each output."""
    chance, kinds = random.Random(0), list(islice(cycle(_FAILURES), failures))
    with (
        closing(MjpegCamera(belt_frame, fps=25)) as camera,
        closing(WebhookReceiver()) as webhook,
        closing(Broker(work)) as broker,
    ):
        broker.subscribe()
        plant = _Plant(work, camera.url, webhook, broker)
        try:
            for kind in kinds:
                time.sleep(chance.uniform(0, 1))
                plant.fail(kind, seconds=chance.uniform(1, 3))
            with closing(EventStore(work / "alarms")) as history:
                _catch_up(history)
                plant.process.terminate()
                plant.process.wait()
                stored = {entry.event.id for entry in history.between(0, math.inf)}
        finally:
            plant.process.kill()
        _wait_for_subscriber(broker, stored)
    kills = kinds.count("kill")
    return [
        _row("stdout", kills, stored, plant.printed()),
        _row("webhook", kills + kinds.count("webhook"), stored, webhook.events),
        _row("mqtt", kills + kinds.count("broker"), stored, broker.received("events")),
    ]


def _catch_up(history: EventStore) -> None:
    deadline = time.monotonic() + _CATCH_UP_SECONDS
    while time.monotonic() < deadline:
        if not any(history.waiting("plant", output) for output in ("webhook", "mqtt")):
            return
        time.sleep(0.05)


def _wait_for_subscriber(broker: Broker, stored: set[str]) -> None:
    deadline = time.monotonic() + 10
    while stored - {event["id"] for event in broker.received("events")}:
        if time.monotonic() > deadline:
            return
        time.sleep(0.05)


def _row(output: str, failures: int, stored: set[str], events: list[Json]) -> dict[str, Any]:
    counts = Counter(event["id"] for event in events if event["event"] != "heartbeat")
    return {
        "output": output,
        "failures": failures,
        "stored events": len(stored),
        "never delivered": len(stored - set(counts)),
        "sent again": counts.total() - len(counts),
        "marked late": sum(event["late"] for event in events),
    }


def main() -> None:
    parser = figure_options(__doc__)
    parser.add_argument("--failures", type=int, default=24)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as work:
        print_figures({"outages": measure(Path(work), given.failures)}, given.json)


if __name__ == "__main__":
    main()
