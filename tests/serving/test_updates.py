"""Following a model's folder or an endpoint, through the detectors of `coalray watch`."""

from functools import partial
from types import SimpleNamespace

import pytest
from starlette.responses import JSONResponse

from benchmarks.plant.belt import belt_frame, save_colour_model
from coalray.inference.card import ModelCard
from coalray.inference.detector import Detector
from coalray.serving.api import create_api
from coalray.video.detectors import DetectorLostError, LocalDetector, RemoteDetector
from tests.serving.servers import serving


def follow(detector, *steps):
    """Poll once after each step, and return what was said."""
    said, remaining = [], list(steps)

    def wait(_):
        if not remaining:
            return True
        remaining.pop(0)()
        return False

    detector.follow(lambda _: None, said.append, SimpleNamespace(wait=wait))
    return said


def nothing():
    pass


@pytest.fixture
def detector(tmp_path):
    save_colour_model(tmp_path / "model", version=1)
    detector = LocalDetector(str(tmp_path), threads=1)
    assert detector.model().version == 1
    return detector


def test_an_unchanged_card_is_read_only_once(detector, monkeypatch):
    parsed, parse = [], ModelCard.parse
    monkeypatch.setattr(ModelCard, "parse", lambda *given: parsed.append(given) or parse(*given))
    assert follow(detector, *[nothing] * 5) == []
    assert len(parsed) == 1


def test_a_half_copied_model_is_tried_until_it_is_whole(detector, tmp_path):
    graph = tmp_path / "model/model.onnx"
    whole = graph.read_bytes()

    def copy_half():
        save_colour_model(graph.parent, version=22)
        graph.write_bytes(whole[:100])

    warning, news = follow(detector, nothing, copy_half, nothing, lambda: graph.write_bytes(whole))
    assert warning.startswith("The earlier model goes on watching.") and "checksum" in warning
    assert news.endswith("version 22.") and detector.model().version == 22


def test_a_broken_model_is_tried_ever_more_rarely_and_its_successor_at_once(
    detector, tmp_path, monkeypatch
):
    save_colour_model(tmp_path / "model", version=22)
    (tmp_path / "model/model.onnx").write_bytes(b"")
    loads, load = [], Detector.load
    monkeypatch.setattr(Detector, "load", lambda *given: loads.append(given) or load(*given))
    mend = partial(save_colour_model, tmp_path / "model", version=333)
    _, news = follow(detector, *[nothing] * 40, mend)
    assert len(loads) == 6 + 2 + 1 and news.endswith("version 333.")


def test_an_endpoints_boxes_come_with_the_model_that_found_them(tmp_path):
    first, second = (
        create_api(Detector.load(save_colour_model(tmp_path / str(number), number)), None)
        for number in (1, 2)
    )
    served = [first]

    async def endpoint(scope, receive, send):
        await served[-1](scope, receive, send)

    with serving(endpoint, interface="asgi3", lifespan="off") as url:
        remote = RemoteDetector(url)
        assert remote.detect(belt_frame(10))[1].version == 1
        served.append(second)
        assert remote.detect(belt_frame(10))[1].version == 2


def test_an_endpoints_refusal_is_passed_on():
    busy = JSONResponse({"detail": "The server is full."}, 503)
    with (
        serving(busy, interface="asgi3", lifespan="off") as url,
        pytest.raises(DetectorLostError, match=r"it answers 503\. The server is full\.$"),
    ):
        RemoteDetector(url).model()
