import numpy as np
import pytest
from PIL import Image

from coalray.data.detections import Detection
from coalray.video.health import PictureCheck
from coalray.video.motion import PhaseCorrelation
from coalray.video.sources import redact
from coalray.video.tracker import Tracker

SIZE = 400, 300


def detected(label, x, y, side=30, confidence=0.8, visible=True):
    """Return a list of one square detection, or an empty one if it is hidden or out of view."""
    top, bottom = max(0, y - side / 2), min(SIZE[1], y + side / 2)
    if not visible or bottom <= top + 5:
        return []
    place = {"x": x, "y": (top + bottom) / 2, "width": side, "height": bottom - top}
    return [Detection(**place, confidence=confidence, label=label, class_id=0)]


def alarms(fps, scene, textured=True, seconds=6, speed=250, region=SIZE):
    """Return the alarms' classes. `scene(distance, n)` gives the detections in frame n."""
    tracker, thresholds = Tracker(SIZE, region), {"iron": 0.5, "wood": 0.5}
    shift = np.array([0, speed / fps]) if textured and speed else None
    return [
        item.label
        for n in range(seconds * fps)
        for item in tracker.update(n / fps, scene(n * speed / fps, n), shift, thresholds)
    ]


@pytest.mark.parametrize("textured", [True, False])
def test_what_stands_on_the_frame_hides_nothing_and_raises_one_alarm(textured):
    def scene(distance, n):
        standing = (
            detected("coal", 20, 50)
            + detected("coal", 380, 90)
            + detected("wood", 20, 200, visible=n % 7 < 5)
        )
        return standing + detected("iron", 200, distance - 500)

    assert alarms(5, scene, textured) == ["wood", "iron"]


def test_one_look_is_enough_in_a_narrow_region_and_a_faint_second_look_confirms():
    in_a_band = alarms(
        5,
        lambda distance, _: detected("iron", 99, distance, visible=120 < distance < 180),
        region=(400, 60),
    )
    fading = alarms(
        5,
        lambda distance, n: detected("iron", 99, distance - 60, confidence=0.8 if n == 2 else 0.3),
    )
    assert in_a_band == fading == ["iron"]


@pytest.mark.parametrize("textured", [True, False])
@pytest.mark.parametrize("fps", [25, 5, 3])
def test_each_object_raises_one_alarm_though_its_boxes_may_not_overlap(fps, textured):
    def scene(distance, _):
        in_one_lane = [
            one for start in (0, 330, 520) for one in detected("iron", 100, distance - start)
        ]
        return (
            in_one_lane
            + detected("wood", 300, distance - 700)
            + detected("coal", 200, distance - 100)
        )

    assert alarms(fps, scene, textured) == ["iron"] * 3 + ["wood"]


@pytest.mark.parametrize("fps", [25, 5])
def test_an_object_that_is_lost_misnamed_or_split_raises_no_second_alarm(fps):
    def scene(distance, n):
        whole = detected(
            "wood" if distance > 200 else "iron",
            100,
            distance,
            60,
            visible=not 110 < distance < 190,
        )
        return whole + detected("iron", 110, distance, 25, visible=60 < distance < 110)

    assert alarms(fps, scene) == ["iron"]


def test_iron_on_a_lump_of_coal_raises_its_alarm():
    assert alarms(
        25, lambda distance, _: detected("coal", 99, distance, 120) + detected("iron", 99, distance)
    ) == ["iron"]


def test_a_flicker_or_a_faint_object_raises_none_and_one_on_a_stopped_belt_one():
    assert alarms(25, lambda distance, n: detected("iron", 100, distance, visible=n == 12)) == []
    assert alarms(25, lambda distance, _: detected("iron", 100, distance, confidence=0.4)) == []
    assert alarms(
        5, lambda _, n: detected("iron", 100, 99, visible=n % 9 < 6), seconds=90, speed=0
    ) == ["iron"]


@pytest.mark.parametrize("shift", [(0, 14), (-90, 0), (20, -170), (0, 0)])
def test_the_belts_shift_is_found_past_a_frame_that_stands_still(shift):
    random, motion = np.random.default_rng(0), PhaseCorrelation()
    ore, rail = (
        Image.fromarray(random.integers(256, size=(200, 200), dtype=np.uint8)).resize((900, 900))
        for _ in "12"
    )
    for x, y in (0, 0), shift:
        picture = ore.crop((250 - x, 250 - y, 650 - x, 550 - y))
        picture.paste(rail.crop((0, 0, 100, 300)))
        found = motion(picture)
    if any(shift):
        assert found == pytest.approx(shift, abs=2)
    else:
        assert found is None


@pytest.mark.parametrize(
    "kind, fault, after",
    [("still", "frozen", 5), ("dark", "black", 1), ("blue", "black", 1), ("live", None, 0)],
)
def test_a_picture_is_a_fault_once_it_has_lasted(kind, fault, after):
    check, noise, found = PictureCheck(), Image.effect_noise(SIZE, 50).convert("RGB"), []
    for n in range(80):
        picture = {
            "still": noise.point(lambda value, keyframes=n // 20: value + keyframes),
            "dark": noise.point(lambda value: value // 30),
            "blue": Image.new("RGB", SIZE, "blue"),
            "live": Image.effect_noise(SIZE, 8).convert("RGB"),
        }[kind]
        picture.paste((255, 255, 255), (n % 5, 0, 20 + n % 5, 9))  # a clock
        found.append(check(n / 10, picture))
    assert found == [None] * 10 * after + [fault] * (80 - 10 * after)


@pytest.mark.parametrize(
    "address",
    [
        "rtsp://admin:hunter2@camera:554/main",
        "rtsp://admin:p@ss/hunter2#@camera/main",
        "rtsp://camera/user=admin&password=hunter2",
        "http://camera?password=a@hunter2",
        "admin:hunter2@camera/main",
        "rtsp:/camera/user=admin&password=hunter2",
    ],
)
def test_a_password_is_never_shown(address):
    assert "hunter2" not in redact(address)
    assert redact("rtsp://admin:hunter2@camera:554/main") == "rtsp://camera:554"


@pytest.mark.parametrize("fps", [25, 5])
def test_an_object_that_is_then_seen_in_parts_raises_one_alarm_and_the_next_its_own(fps):
    def scene(distance, _):
        parts = detected("iron", 60, distance - 100, 40) + detected("wood", 140, distance - 60, 40)
        first = parts if distance > 220 else detected("iron", 100, distance - 80, 120)
        return first + detected("iron", 100, distance - 190, 60)

    assert alarms(fps, scene) == ["iron", "iron"]


def test_a_smear_over_a_slow_belt_does_not_silence_its_lane():
    def scene(distance, _):
        return detected("wood", 100, 60, 120) + detected("iron", 100, distance - 300)

    assert alarms(25, scene, speed=125) == ["wood", "iron"]


def test_a_chip_does_not_silence_a_large_object_around_it():
    def scene(distance, _):
        return detected("wood", 100, distance) + detected(
            "iron", 100, distance, 150, visible=distance > 120
        )

    assert alarms(25, scene) == ["wood", "iron"]
