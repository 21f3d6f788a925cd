import re
from pathlib import Path

import pytest

from coalray.data.detections import Detection
from coalray.errors import UserError
from coalray.video.plant import CameraSettings, Plant
from coalray.video.rules import Rules
from tests.processes import CHECKOUT

CAMERA = "model: runs/belt\ncameras:\n- name: one\n  video: rtsp://admin:hunter2@camera/main\n"


def load(text):
    path = Path("site/north.yaml")
    path.parent.mkdir()
    path.write_text(text)
    return Plant.load(path)


def test_the_file_in_the_docs_loads():
    page = (CHECKOUT / "docs/video.md").read_text()
    plant = load(re.search(r"```yaml\n(.*?)```", page, re.DOTALL)[1])
    assert len(plant.cameras) == 2 and plant.cameras[0].alarms["iron"].level == "stop"


def test_names_stay_text_and_paths_start_at_the_file():
    plant = load(f"{CAMERA}- name: 010\n  video: belt.mp4\n  alarms: {{no: stop, 1: warn}}\n")
    first, second = plant.cameras
    assert (plant.name, second.name, list(second.alarms)) == ("north", "010", ["no", "1"])
    assert (plant.model, plant.history) == ("site/runs/belt", Path("site/alarms"))
    assert (first.video[:7], second.video) == ("rtsp://", "site/belt.mp4")


@pytest.mark.parametrize(
    "addition, cause",
    [
        ("  name: two\n", "line 5: `name` is given twice"),
        ("- name: one\n  video: b.mp4\n", "two cameras are named 'one'"),
        ("- name: two\n  vidoe: rtsp://admin:hunter2@b\n", "item 2, vidoe: there is no such"),
        ("  region: [[0, 0], [640, 0], [640, 480]]\n", "not pixels"),
        ("  region: [[0, 0], [1, 1], [1, 0], [0, 1]]\n", "edges cross"),
        ("  region: [[0, 0], [0.5, 0.5], [1, 1]]\n", "no part of the frame"),
        ("  alarms: {iron: halt}\n", "'warn' or 'stop'"),
        ("  alarms: {}\n", "at least 1 item"),
        ("  min_size_mm: 50\n", "needs belt_width_mm"),
        ("  belt_width_mm: 1200\n", "needs belt_angle"),
        ("  max_lag: nan\n", "finite"),
        ("webhook: 'http://a/hunter2\n", "line 6"),
    ],
)
def test_a_mistake_is_named_and_no_password_is(addition, cause):
    with pytest.raises(UserError, match=cause) as error:
        load(CAMERA + addition)
    assert "hunter2" not in str(error.value)


def square(label, x, y, side, confidence=0.9):
    place = {"x": x, "y": y, "width": side, "height": side}
    return Detection(**place, confidence=confidence, label=label, class_id=0)


@pytest.mark.parametrize("sideways", [False, True])
def test_sizes_follow_the_belts_width_in_perspective(sideways):
    def oriented(x, y):
        return (y, x) if sideways else (x, y)

    camera = CameraSettings(
        name="one",
        video="belt.mp4",
        region=[oriented(*corner) for corner in [(0.4, 0), (0.6, 0), (1.1, 1), (-0.1, 1)]],
        belt_width_mm=1200,
        belt_angle=0 if sideways else 90,
        min_size_mm=100,
        alarms={"Iron": {"level": "stop", "min_size_mm": 0}, "wood": "warn"},
    )
    rules, thresholds = Rules(camera, (1000, 1000)), {"iron": 0.5, "wood": 0.5, "bag": 0.5}
    far, near = square("wood", *oriented(500, 100), 40), square("wood", *oriented(500, 800), 40)
    assert [rules.size_mm(far), rules.size_mm(near)] == pytest.approx([160, 48])
    beside, iron = square("wood", *oriented(100, 100), 90), square("iron", *oriented(500, 800), 9)
    ignored = [square("bag", 500, 500, 99), square("wood", 500, 500, 99, confidence=0.2)]
    judged = rules.observations([far, near, beside, iron, *ignored], thresholds)
    assert [(item.level, item.eligible) for item in judged] == [
        ("warn", True),
        ("warn", False),
        ("warn", False),
        ("stop", True),
    ]


def test_two_machines_with_unnamed_files_get_topics_of_their_own(monkeypatch):
    monkeypatch.setattr("socket.gethostname", lambda: "pit3")
    assert load(CAMERA).topic_name == "pit3-north"
    Path("named.yaml").write_text(f"name: south\n{CAMERA}")
    assert Plant.load(Path("named.yaml")).topic_name == "south"
