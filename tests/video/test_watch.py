"""`coalray watch` on recordings."""

import json
import os
import shutil
import subprocess
from contextlib import closing
from pathlib import Path

import av
import pytest
from PIL import Image

from benchmarks.plant.belt import SIZE, belt_frame
from coalray.cli.main import app
from coalray.data.detections import Detections
from coalray.errors import UserError
from coalray.inference.detector import Detector
from coalray.serving.access import digest
from coalray.serving.api import create_api
from coalray.video.history.annotated import VideoWriter
from tests.processes import COALRAY
from tests.serving.servers import serving
from tests.video.sources.test_recording import encoded


@pytest.fixture
def watch(capfd):
    """Run the command in this process, and return its events and its messages."""

    def run(*arguments):
        app(["watch", *map(str, arguments)], standalone_mode=False)
        printed, said = capfd.readouterr()
        return [json.loads(line) for line in printed.splitlines()], said

    return run


def test_a_file_gives_alarms_evidence_a_video_and_a_webhook_that_is_retried(watch, model, webhook):
    with closing(VideoWriter(Path("belt.mp4"))) as video:
        for n in range(40):
            video.write(n / 10, belt_frame(n) if n < 20 else Image.new("RGB", SIZE))
    statuses = iter([503, 503, 204, 204])
    webhook.answer = lambda _: next(statuses)
    events, said = watch(
        *(model, "belt.mp4", "--alarm=Iron", "--annotated=out.mp4"),
        f"--webhook={webhook.url}?token=hunter2",
    )
    alarm, fault = events
    assert "hunter2" not in said and "with version 3" in said
    assert (alarm["class"], alarm["camera"], alarm["model_version"]) == ("iron", "belt.mp4", 3)
    assert (alarm["level"], alarm["late"], "clock" in alarm) == ("warn", False, False)
    bottom = 120 * alarm["time"]
    assert alarm["box"] == pytest.approx([30, bottom - 16, 46, bottom], abs=3)
    assert (fault["event"], fault["cause"]) == ("camera-fault", "black")
    assert fault["time"] == pytest.approx(3, abs=0.11)
    assert [event["id"] for event in webhook.events] == [alarm["id"], fault["id"]]

    corner = alarm["box"][2] - 1, alarm["box"][3] - 4
    drawn, clean = (Image.open(alarm[name]).getpixel(corner) for name in ("snapshot", "frame"))
    assert drawn[1] > 150 > clean[1]
    (box,) = Detections.model_validate_json(Path(alarm["boxes"]).read_bytes()).predictions
    assert box.box == pytest.approx(alarm["box"], abs=0.1)
    with av.open("out.mp4") as video:
        assert sum(1 for _ in video.decode(video=0)) == 20


def test_a_plant_file_gives_each_camera_its_rules_and_one_fault_stops_no_other(model, clip, capfd):
    data = encoded("matroska")
    Path("cut.mkv").write_bytes(data[: len(data) // 2])
    Path("north.yaml").write_text(f"""
        model: {model}
        cameras:
        - {{name: cut, video: cut.mkv, alarms: {{coal: warn}}, fault_level: stop}}
        - {{name: left, video: '{clip}', region: [[0, 0], [0.5, 0], [0.4, 1], [0, 1]]}}
        - name: sized
          video: '{clip}'
          belt_width_mm: 1000
          belt_angle: 90
          min_size_mm: 150
          alarms: {{iron: warn, wood: {{level: stop, min_size_mm: 80}}}}
    """)
    with pytest.raises(UserError, match="cut short"):
        app(["watch", "--config=north.yaml"], standalone_mode=False)
    events = [json.loads(line) for line in capfd.readouterr().out.splitlines()]
    assert sorted((e["camera"], e.get("class"), e["level"], e.get("size_mm")) for e in events) == [
        ("cut", None, "stop", None),
        *[("left", "iron", "warn", None)] * 2,
        *[("sized", "wood", "stop", 100)] * 2,
    ]


def test_a_damaged_packet_is_reported_and_repeats_no_alarm(watch, model):
    Path("belt.mp4").write_bytes(encoded("mp4", damaged=15))
    events, _ = watch(model, "belt.mp4")
    names = [event.get("class") or event.get("cause") or event["event"] for event in events]
    assert names == ["iron", "wood", "damaged", "camera-ok", "iron", "wood"]


def test_a_file_whose_name_is_not_utf_8_is_watched(watch, model, clip):
    name = os.fsdecode("皮带.mp4".encode("gbk"))
    shutil.copy(clip, name)
    assert len(watch(model, name, f"--snapshots={name}.alarms")[0]) == 4


def test_an_annotated_video_never_replaces_a_file(watch, model, clip):
    Path("out.mp4").write_text("mine")
    _, said = watch(model, clip, "--annotated=out.mp4")
    assert "goes to out-2.mp4" in said and Path("out.mp4").read_text() == "mine"
    with av.open("out-2.mp4") as video:
        assert sum(1 for _ in video.decode(video=0)) == 40


def test_a_folder_through_an_endpoint_and_the_region(watch, model, monkeypatch):
    Path("frames").mkdir()
    for n in range(20):
        belt_frame(n).save(f"frames/{n}.png")
    with serving(create_api(Detector.load(model), digest(b"secret"))) as url:
        command = url, "frames", "--fps=10", "--snapshot-mb=0"
        with pytest.raises(UserError, match="Set COALRAY_API_KEY"):
            watch(*command)
        monkeypatch.setenv("COALRAY_API_KEY", "secret")
        assert [event["class"] for event in watch(*command)[0]] == ["iron", "wood"]
        (alarm,), _ = watch(*command, "--region=0.5,0,1,1")
    assert (alarm["class"], alarm["snapshot"], alarm["model_version"]) == ("wood", None, 3)


@pytest.mark.parametrize(
    "arguments, cause",
    [
        ([], "Give MODEL and VIDEO"),
        (["absent.mp4"], "There is no file"),
        (["{model}/model.json"], "Cannot read a video"),
        (["."], "--fps"),
        ([".", "--fps=5"], "among the frames"),
        (["{clip}", "--alarm=cole"], "no class 'cole'"),
        (["{clip}", "--region=0,0,100,100"], "fractions from 0 to 1"),
        (["{clip}", "--annotated=."], "is a folder"),
        (["{clip}", "--config=plant.yaml"], "in the plant file"),
    ],
)
def test_a_mistake_is_named(watch, model, clip, arguments, cause):
    with pytest.raises(UserError, match=cause):
        watch(model, *(word.format(model=model, clip=clip) for word in arguments))


@pytest.mark.slow
def test_with_standard_output_closed_the_alarms_go_on(model, clip, webhook):
    command = [*COALRAY, "watch", model, clip, "--webhook", webhook.url]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        said = process.stderr.read().decode()
    assert "Standard output is closed" in said and "Traceback" not in said
    assert (process.returncode, len(webhook.events)) == (1, 4)
