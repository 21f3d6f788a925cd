"""Measures misses and repeated alarms on a filmed belt that the camera looks along.

python -m benchmarks.filmed FOLDER MODEL [--bytetrack] [--json]

FOLDER holds belt.mp4, and objects.json with each object's place on the belt.
"""

import json
import math
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from benchmarks.harness.figures import figure_options, print_figures
from benchmarks.plant.trackers import Alarm, alarms_of
from coalray.inference.detector import Detector

_MID_FRAME_Y = 360
_SAME_OBJECT_DISTANCE = 70


def score(alarms: Sequence[Alarm], truth: dict[str, Any]) -> dict[str, Any]:
    objects = truth["objects"]
    raised: Counter[int] = Counter()
    for alarm in alarms:
        place = _place_on_belt(alarm, truth)
        distances = [math.dist(place, (item["across"], item["along"])) for item in objects]
        if min(distances) <= _SAME_OBJECT_DISTANCE:
            raised[distances.index(min(distances))] += 1
    wanted = [index for index, item in enumerate(objects) if item["reaches_mid_frame"]]
    repeats = raised.total() - len(raised)
    return {
        "missed, of those at mid-frame": f"{len(set(wanted) - set(raised))} of {len(wanted)}",
        "objects with an alarm": f"{len(raised)} of {len(objects)}",
        "repeats": f"{repeats} of {len(alarms)} ({repeats / max(1, len(alarms)):.1%})",
        "on no listed object": len(alarms) - raised.total(),
    }


def _place_on_belt(alarm: Alarm, truth: dict[str, Any]) -> tuple[float, float]:
    """Undo the perspective, whose vanishing point is (vx, vy), and the belt's movement."""
    x0, y0, x1, y1 = alarm.box
    x, y, vx, vy = (x0 + x1) / 2, (y0 + y1) / 2, truth["vx"], truth["vy"]
    scale = (_MID_FRAME_Y - vy) / (y - vy)
    return vx + (x - vx) * scale, (_MID_FRAME_Y - vy) * scale - truth["speed"] * alarm.time


def main() -> None:
    parser = figure_options(__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("model")
    parser.add_argument("--bytetrack", action="store_true", help="also measure ByteTrack")
    given = parser.parse_args()
    truth = json.loads((given.folder / "objects.json").read_bytes())
    results = alarms_of(str(given.folder / "belt.mp4"), Detector.load(given.model), given.bytetrack)
    rows = [
        {"tracker": tracker, "frames per second": fps} | score(alarms, truth)
        for (tracker, fps), alarms in results.items()
    ]
    print_figures({"filmed": rows}, given.json)


if __name__ == "__main__":
    main()
