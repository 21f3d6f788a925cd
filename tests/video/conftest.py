import shutil
from contextlib import closing

import pytest

from benchmarks.plant.belt import belt_frame, save_colour_model
from benchmarks.plant.receivers import Broker, WebhookReceiver
from benchmarks.plant.streams import RtspServer, write_camera_clip
from coalray.video.history.database import EventStore
from coalray.video.history.verdicts import Verdicts


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    """A watch keeps its history in the current folder, and its webhook honours a proxy."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    return save_colour_model(tmp_path_factory.mktemp("colours"), version=3)


@pytest.fixture(scope="session")
def clip(tmp_path_factory):
    """Four seconds of belt, with iron, wood, iron and wood."""
    path = tmp_path_factory.mktemp("clip") / "belt: 1.mp4"
    return write_camera_clip(map(belt_frame, range(40)), 10, path)


@pytest.fixture
def webhook():
    with closing(WebhookReceiver()) as receiver:
        yield receiver


def require(program):
    if not shutil.which(program):
        pytest.skip(f"{program} is not on PATH; `make setup` installs it where there is a conda")


@pytest.fixture
def rtsp_server(tmp_path):
    require("mediamtx")
    with closing(RtspServer(tmp_path)) as server:
        yield server


@pytest.fixture
def mosquitto():
    require("mosquitto")


@pytest.fixture
def broker(mosquitto, tmp_path):
    with closing(Broker(tmp_path)) as server:
        server.subscribe()
        yield server


@pytest.fixture
def folder(tmp_path):
    """The folder of an empty history."""
    (tmp_path / "alarms").mkdir()
    EventStore(tmp_path / "alarms", create=True).close()
    return tmp_path / "alarms"


@pytest.fixture
def verdicts(folder):
    with closing(EventStore(folder)) as history:
        yield Verdicts(history)
