"""One live camera's faults."""

import threading
import time
from contextlib import closing, contextmanager

from benchmarks.plant.belt import belt_frame
from benchmarks.plant.streams import MjpegCamera
from coalray.video.detectors import LocalDetector
from coalray.video.plant import CameraSettings
from coalray.video.sources import health
from coalray.video.watcher import Watcher
from tests.processes import wait_until


@contextmanager
def watching(model, picture):
    events, stopping = [], threading.Event()
    with closing(MjpegCamera(picture, fps=25)) as camera:
        settings = CameraSettings(name="one", video=camera.url, max_lag=0.5)
        watcher = Watcher(settings, LocalDetector(str(model), threads=1), events.append, print)
        thread = threading.Thread(target=watcher.run, args=[stopping])
        thread.start()
        try:
            wait_until(lambda: watcher.frames, seconds=30)
            yield watcher, events
        finally:
            stopping.set()
    thread.join()


def test_a_stream_that_pauses_is_a_fault(model):
    flowing = threading.Event()
    flowing.set()
    with watching(model, lambda n: flowing.wait(10) and belt_frame(n)) as (watcher, events):
        flowing.clear()
        wait_until(lambda: watcher.source.age() > 1, seconds=30)
        watcher.check_lag()
        flowing.set()
        (fault,) = [event for event in events if event.cause]
    assert fault.cause == "behind" and "frames are late" in fault.detail


def test_a_frozen_picture_is_noticed_while_the_clock_is_set_back(model, monkeypatch):
    monkeypatch.setattr(health, "_FROZEN_SECONDS", 1)
    wall_clock = time.time
    with watching(model, lambda _: belt_frame(5)) as (_, events):
        monkeypatch.setattr(time, "time", lambda: wall_clock() - 3600)
        (fault,) = wait_until(lambda: [e for e in events if e.cause == "frozen"], seconds=30)
    assert abs(fault.time - time.time()) < 600
