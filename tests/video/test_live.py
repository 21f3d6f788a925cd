"""`coalray watch` on live streams, as a process that is stalled, killed and started again."""

import fcntl
import json
import os
import resource
import subprocess
import threading
from contextlib import closing, contextmanager
from pathlib import Path

import httpx
import pytest
from PIL import Image

from benchmarks.plant import outages
from benchmarks.plant.belt import SIZE, belt_frame, save_colour_model
from benchmarks.plant.streams import MjpegCamera, RtspCamera, write_camera_clip
from coalray.inference.detector import Detector
from coalray.serving.api import create_api
from tests.processes import COALRAY, background, free_port, wait_until
from tests.serving.servers import serving

pytestmark = pytest.mark.slow


@pytest.fixture
def camera():
    with closing(MjpegCamera(belt_frame, fps=20)) as server:
        yield server


@contextmanager
def watching(*arguments, **options):
    """Start a watch, whose output goes to the files `stdout` and `stderr` unless told otherwise."""
    with Path("stdout").open("w") as stdout, Path("stderr").open("w") as stderr:
        options = {"stdout": stdout, "stderr": stderr} | options
        with background(*COALRAY, "watch", *arguments, **options) as process:
            yield process
    assert "Traceback" not in Path("stderr").read_text()


def printed():
    return [json.loads(line) for line in Path("stdout").read_text().split("\n")[:-1]]


def having(events, **fields):
    return [event for event in list(events) if fields.items() <= event.items()]


def await_printed(process, **fields):
    """Wait for a matching event among those that are printed from now on."""
    earlier = len(printed())
    return wait_until(lambda: having(printed()[earlier:], **fields), process, 60)[0]


def test_a_camera_that_drops_and_goes_black_says_so_and_is_dialled_again(model, clip, rtsp_server):
    black = write_camera_clip([Image.new("RGB", SIZE)] * 10, 10, Path("black.mp4"))
    url = f"{rtsp_server.url}/main"
    environment = os.environ | {"COALRAY_VIDEO": url.replace("//", "//admin:hunter2@")}
    with watching(model, env=environment) as process:
        with closing(RtspCamera(url, clip)):
            assert "clock" in await_printed(process, event="alarm")
        with closing(RtspCamera(url, black)):
            await_printed(process, cause="black")
        with closing(RtspCamera(url, clip)):
            await_printed(process, event="camera-ok")
            process.terminate()
            assert process.wait(30) == 0
    causes = [event["cause"] for event in having(printed(), event="camera-fault")]
    assert causes[causes.index("black") - 1] == "lost"
    assert "hunter2" not in Path("stdout").read_text() + Path("stderr").read_text()


def test_four_cameras_are_told_apart_and_a_dead_one_holds_up_none(
    model, clip, camera, rtsp_server, webhook
):
    port = free_port()
    videos = {"a": f"{rtsp_server.url}/a", "b": camera.url, "c": camera.url}
    videos["dead"] = f"rtsp://127.0.0.1:{free_port()}/"
    cameras = [{"name": name, "video": video} for name, video in videos.items()]
    plant = {"model": str(model), "webhook": webhook.url, "metrics": port, "heartbeat": 0.2}
    Path("north.yaml").write_text(json.dumps(plant | {"cameras": cameras}))
    with closing(RtspCamera(videos["a"], clip)), watching("--config=north.yaml") as process:

        def all_is_reported():
            alarmed = {event["camera"] for event in having(webhook.events, event="alarm")}
            beats = having(webhook.events, event="heartbeat")
            states = [status["state"] for status in beats[-1]["cameras"].values()] if beats else []
            return alarmed == set("abc") and states == ["watching"] * 3 + ["fault"] and beats[-1]

        beat = wait_until(all_is_reported, process, 60)
        metrics = httpx.get(f"http://127.0.0.1:{port}/metrics", trust_env=False).text
    assert beat["watch"] == "north" and beat["cameras"]["a"]["fps"] > 0
    assert beat["cameras"]["dead"] == {
        "state": "fault",
        "cause": "lost",
        "fps": 0,
        "model_version": 3,
    }
    assert 'coalray_watch_camera_watching{camera="dead"} 0.0' in metrics
    assert 'coalray_watch_events_total{camera="a",class=' in metrics


def test_alarms_go_on_while_the_reader_of_standard_output_stalls(model, camera, webhook):
    reading, writing = os.pipe()
    os.write(writing, bytes(fcntl.fcntl(writing, fcntl.F_GETPIPE_SZ)))
    arguments = model, camera.url, "--webhook", webhook.url, "--heartbeat=1"
    with watching(*arguments, stdout=writing, stderr=writing) as process:
        wait_until(lambda: len(having(webhook.events, event="alarm")) >= 3, process, 60)
        assert having(webhook.events, event="heartbeat")[-1]["waiting"]["stdout"] > 0
    os.close(reading)
    os.close(writing)


def test_a_watch_that_nobody_can_hear_ends_and_says_why(model, camera):
    with watching(model, camera.url, stdout=subprocess.PIPE) as process:
        process.stdout.close()
        assert process.wait(60) == 1
    assert "no output left" in Path("stderr").read_text()


def test_a_receiver_can_tell_a_kill_and_a_stop_and_loses_no_alarm(model, camera, webhook, broker):
    webhook.answer = lambda _: 503
    receivers = "--webhook", webhook.url, "--mqtt", broker.url
    arguments = model, camera.url, "--name=belt", "--annotated=out.mp4", *receivers
    with watching(*arguments) as process:
        queued = [await_printed(process, event="alarm")["id"] for _ in range(2)]
        wait_until(lambda: having(broker.received("status"), event="heartbeat"), process, 60)
    wait_until(lambda: broker.received("status")[-1]["event"] == "watch-lost", seconds=30)

    webhook.answer = lambda _: 204
    with watching(*arguments) as process:
        await_printed(process, event="alarm", late=False)
        process.terminate()
        assert process.wait(30) == 0
    wait_until(lambda: broker.received("status")[-1]["event"] == "watch-stopped", seconds=30)
    assert [len(having(webhook.events, id=event_id)) for event_id in queued] == [1, 1]
    kinds = [event["event"] for event in webhook.events if event["event"].startswith("watch")]
    assert kinds == ["watch-started", "watch-lost", "watch-started", "watch-stopped"]
    assert Path("out-2.mp4").exists()


def test_over_kills_and_outages_every_stored_event_arrives(mosquitto, tmp_path):
    for row in outages.measure(tmp_path, failures=3):
        assert row["never delivered"] == 0 < row["stored events"]
        assert row["sent again"] <= row["failures"]


def test_it_waits_for_an_endpoint_and_says_when_that_falls_behind(model, camera):
    def detector_fault():
        events = [event for event in printed() if event["event"].startswith("detector")]
        return events[-1].get("cause")

    detector, port, working = Detector.load(model), free_port(), threading.Event()
    forward = detector.forward
    detector.forward = lambda batch: working.wait() and forward(batch)
    working.set()
    with watching(f"http://127.0.0.1:{port}", camera.url) as process:
        await_printed(process, event="detector-fault", cause="lost")
        with serving(create_api(detector, None), port):
            await_printed(process, event="alarm", model_version=3)
            wait_until(lambda: detector_fault() is None, process, 60)
            working.clear()
            try:
                wait_until(lambda: detector_fault() == "behind", process, 60)
            finally:
                working.set()
            wait_until(lambda: detector_fault() is None, process, 60)


def test_it_follows_a_new_model_unless_that_lacks_a_class(camera):
    save_colour_model(Path("run/model"), version=1)
    with watching("run", camera.url, "--alarm=iron", "--name=belt") as process:
        await_printed(process, event="alarm", model_version=1)
        save_colour_model(Path("run/model"), version=2, classes=("steel", "wood", "coal"))
        wait_until(lambda: "no class 'iron'" in Path("stderr").read_text(), process, 60)
        await_printed(process, event="alarm", model_version=1)
        save_colour_model(Path("run/model"), version=3)
        await_printed(process, event="alarm", model_version=3)
    assert [e["model_version"] for e in having(printed(), event="model-changed")] == [3]


def test_it_starts_and_raises_alarms_on_a_full_disk(model, camera):
    def forbid_growth():
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))

    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "preexec_fn": forbid_growth}
    with watching(model, camera.url, "--annotated=out.mp4", **pipes) as process:
        assert any(json.loads(line)["event"] == "alarm" for line in process.stdout)
        process.terminate()
        _, said = process.communicate(timeout=30)
    assert process.returncode == 0, said
    assert "Events are still sent" in os.fsdecode(said) and "Traceback" not in os.fsdecode(said)
