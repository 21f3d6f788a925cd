"""`coalray watch`, on files, folders and an RTSP camera."""

import json
import os
import subprocess
from contextlib import closing

import av
import pytest
from fastapi import FastAPI, Request, Response
from PIL import Image

from coalray.data.images import decode
from coalray.inference.card import ModelCard
from coalray.serving.access import digest
from coalray.serving.api import create_api
from coalray.store.address import open_folder
from coalray.video.pictures import Snapshots, VideoWriter
from coalray.video.sources import Camera, Frame
from tests.processes import COALRAY, background, coalray, free_port, wait_until
from tests.serving.servers import RtspCamera, serving


@pytest.fixture(scope="module")
def belt_frame(photo):
    """Give frame n of a belt that hardly moves, since the model knows only the unmoved photo."""
    picture = decode(photo[0])
    return lambda n: picture.transform(
        picture.size, Image.Transform.AFFINE, (1, 0, 0, 0, 1, n % 3), fillcolor="gray"
    )


@pytest.fixture(scope="module")
def clip(belt_frame, tmp_path_factory):
    """Two seconds of belt, and two of black."""
    path = tmp_path_factory.mktemp("clip") / "belt: 1.mp4"
    with closing(VideoWriter(path)) as video:
        for n in range(40):
            video.add(n / 10, belt_frame(n) if n < 20 else Image.new("RGB", (320, 240)))
    return path


def watch(*arguments, **environment):
    result = coalray("watch", *arguments, **environment)
    assert "Traceback" not in result.stderr
    return result, [json.loads(line) for line in result.stdout.splitlines()]


def test_a_file_gives_alarms_snapshots_a_video_and_a_webhook_that_is_retried(
    overfitted, photo, clip, tmp_path
):
    receiver, received = FastAPI(), []

    @receiver.post("/hook")
    async def hook(request: Request):
        received.append(await request.json())
        return Response(status_code=503 if len(received) < 3 else 204)

    card = ModelCard.load(open_folder(overfitted[0]))
    card.version = 3
    card.copy_model(open_folder(overfitted[0]), open_folder(tmp_path / "model"))
    with serving(receiver) as url:
        result, events = watch(
            *(tmp_path / "model", clip, "--alarm", "Coal", "--snapshots", tmp_path / "alarms"),
            *("--webhook", f"{url}/hook?token=hunter2", "--annotated", tmp_path / "out.mp4"),
            no_proxy="127.0.0.1",
        )
    assert (result.returncode, "hunter2" in result.stderr) == (0, False)
    alarm, fault = events
    assert alarm["model_version"] == 3 and "with version 3" in result.stderr
    (coal,) = (item for item in photo[1] if item.label == "coal")
    assert (alarm["class"], alarm["box"]) == ("coal", pytest.approx(coal.box, abs=8))
    assert alarm["time"] < 1 and Image.open(alarm["snapshot"]).size == (320, 240)
    assert (fault["event"], fault["cause"], fault["time"]) == (
        "camera-fault",
        "black",
        pytest.approx(3, abs=0.11),
    )
    assert received == [alarm] * 3 + [fault]
    with av.open(tmp_path / "out.mp4") as video:
        assert sum(1 for _ in video.decode(video=0)) >= 20


def test_a_folder_through_an_endpoint_and_the_region(detector, belt_frame, tmp_path):
    for n in range(12):
        belt_frame(n).save(tmp_path / f"{n}.png")
    with serving(create_api(detector, digest(b"secret"))) as url:
        command = url, tmp_path, "--fps=5", "--snapshot-mb=0", "--alarm=coal"
        assert "Set COALRAY_API_KEY" in watch(*command)[0].stderr
        assert [e["class"] for e in watch(*command, COALRAY_API_KEY="secret")[1]] == ["coal"]
        assert watch(*command, "--region=0,0,0.1,1", COALRAY_API_KEY="secret")[1] == []


@pytest.mark.parametrize(
    "arguments, cause",
    [
        (["{tmp}/absent.mp4"], "There is no file"),
        (["{model}/model.json"], "Cannot read a video"),
        (["{tmp}"], "--fps"),
        (["{clip}", "--alarm=cole"], "no class 'cole'"),
        (["{clip}", "--region=0,0,100,100"], "fractions from 0 to 1"),
        (["{clip}", "--annotated={clip}"], "File exists"),
    ],
)
def test_a_mistake_is_named(overfitted, clip, tmp_path, arguments, cause):
    words = [word.format(tmp=tmp_path, model=overfitted[0], clip=clip) for word in arguments]
    result, events = watch(overfitted[0], *words, "--snapshot-mb=0")
    assert (result.returncode, events, cause in result.stderr) == (2, [], True)


def test_a_camera_that_drops_and_goes_black_says_so_and_is_dialled_again(
    overfitted, belt_frame, tmp_path
):
    state = ["belt"]
    pictures = {
        "belt": belt_frame,
        "gone": lambda _: None,
        "black": lambda _: Image.new("RGB", (320, 240)),
    }

    def picture(number):
        return pictures[state[0]](number)

    camera = RtspCamera(picture)
    address, log = f"rtsp://admin:hunter2@{camera.address}/main", tmp_path / "log"
    command = *COALRAY, "watch", overfitted[0], "--alarm=coal", "--snapshot-mb=0"
    environment = os.environ | {"COALRAY_VIDEO": address}
    with (
        log.open("w") as file,
        closing(camera.listener),
        background(*command, stdout=file, stderr=subprocess.STDOUT, env=environment) as process,
    ):
        for sent, expected in (
            ("belt", "alarm"),
            ("gone", "lost"),
            ("black", "black"),
            ("belt", "-ok"),
        ):
            state[0] = sent
            wait_until(lambda expected=expected: f'{expected}"' in log.read_text(), process, 60)
        process.terminate()
        assert process.wait(30) == 0
    assert camera.connections > 1 and "hunter2" not in log.read_text()


def test_a_camera_that_is_not_there_is_a_fault_and_no_clear_belt():
    gap = next(iter(Camera(f"rtsp://admin:hunter2@127.0.0.1:{free_port()}/")))
    assert gap.cause == "Connection refused"


def test_a_slow_reader_gets_the_newest_frame():
    camera = RtspCamera(
        lambda n: Image.new("RGB", (320, 240), (20, 20, 20) if n < 60 else (200, 200, 200))
    )
    with closing(camera.listener), closing(iter(Camera(f"rtsp://{camera.address}/"))) as frames:
        assert isinstance(next(frames), Frame)
        wait_until(lambda: camera.sent > 110)
        assert next(frames).picture.getpixel((9, 9))[0] > 190


def test_snapshots_keep_to_their_cap_across_starts_and_spare_other_files(tmp_path):
    (tmp_path / "mine.jpg").write_bytes(bytes(50_000))
    picture = Image.effect_noise((64, 64), 50)
    saved = [Snapshots(tmp_path, 12_000).save(f"{n:012x}", picture) for n in range(6)]
    ours = sorted(str(path) for path in tmp_path.glob("alarm-*"))
    assert ours == saved[-len(ours) :] and 1 < len(ours) < 6
    assert sum(map(os.path.getsize, ours)) <= 12_000 and (tmp_path / "mine.jpg").exists()
