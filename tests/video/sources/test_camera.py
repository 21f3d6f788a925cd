import time
from contextlib import closing
from itertools import islice

import pytest
from PIL import Image

from benchmarks.plant.belt import SIZE, belt_frame
from benchmarks.plant.streams import MjpegCamera, RtspCamera
from coalray.video.sources import camera as cameras
from coalray.video.sources.camera import Camera
from coalray.video.sources.delay import Delay
from coalray.video.sources.frames import Frame, Gap
from tests.processes import free_port, wait_until


def test_a_camera_that_is_not_there_is_a_fault_and_no_clear_belt():
    gap = next(iter(Camera(f"rtsp://admin:hunter2@127.0.0.1:{free_port()}/")))
    assert (gap.cause, gap.detail) == ("lost", "Connection refused")


def test_a_slow_reader_gets_the_newest_frame_and_its_lag_is_known():
    level = [20]
    server = MjpegCamera(lambda _: Image.new("RGB", SIZE, (level[0],) * 3), fps=50)
    camera = Camera(server.url)
    with closing(server), closing(iter(camera)) as frames:
        assert isinstance(next(frames), Frame)
        level[0], changed_at = 200, server.sent
        wait_until(lambda: server.sent > changed_at + 25 and camera.lag() > 0.5, seconds=30)
        assert next(frames).picture.getpixel((9, 9))[0] > 190


def test_a_damaged_packet_costs_no_reconnection():
    def picture(number):
        return b"\xff\xd8 not a picture \xff\xd9" if number % 20 == 19 else belt_frame(number)

    with closing(MjpegCamera(picture, fps=50)) as server:
        camera = Camera(server.url)
        for frame in islice(camera, 500):
            assert isinstance(frame, Frame)
            if camera.damaged > 1:
                break
    assert (camera.damaged > 1, server.connections) == (True, 1)


def test_decoding_that_cannot_keep_up_is_a_fault(monkeypatch):
    publish = Camera._publish
    monkeypatch.setattr(cameras, "_BUSY_SECONDS", 0.5)
    monkeypatch.setattr(Camera, "_publish", lambda *given: time.sleep(0.1) or publish(*given))
    with closing(MjpegCamera(belt_frame, fps=50)) as server:
        gap = next(item for item in islice(Camera(server.url), 200) if isinstance(item, Gap))
    assert gap.cause == "behind"


def test_a_delay_grows_on_a_slow_link_but_not_with_drift_or_a_restarted_clock():
    def last_delay(frames):
        delay = Delay()
        return [delay.measure(*frame) for frame in frames][-1]

    assert last_delay((n, 1.5 * n) for n in range(11)) == pytest.approx(5, abs=0.1)
    assert last_delay((n % 5000, 1.0002 * n) for n in range(20_000)) == 0


@pytest.mark.slow
def test_frames_that_arrive_ever_older_keep_their_age_and_are_a_fault(
    clip, rtsp_server, monkeypatch
):
    publish, ages = Camera._publish, []

    def slowly(camera, frame, taken_at):
        ages.append(time.monotonic() - taken_at)
        time.sleep(0.3)
        publish(camera, frame, taken_at)

    monkeypatch.setattr(cameras, "_MAX_DELAY_SECONDS", 1)
    monkeypatch.setattr(Camera, "_publish", slowly)
    url = f"{rtsp_server.url}/main"
    with closing(RtspCamera(url, clip)):
        gaps = (item for item in islice(Camera(url), 100) if isinstance(item, Gap))
        gap = next(gap for gap in gaps if gap.cause == "behind")
    assert gap.detail == "frames arrive over 1 s old" and max(ages) > 1
