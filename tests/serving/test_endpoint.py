import io
import signal

import httpx
import pytest
import supervision
from fastapi.testclient import TestClient
from PIL import Image

from coalray.data.storage import open_folder
from coalray.data.survey import survey
from coalray.detector.model import Detector
from coalray.serving.api import MAX_BODY_BYTES, create_api
from tests.processes import COALRAY, background, free_port, is_running, wait_for_http, wait_until


@pytest.fixture(scope="module")
def detector(overfitted):
    return Detector.load(overfitted[0])


@pytest.fixture(scope="module")
def client(detector):
    return TestClient(create_api(detector, None), "http://127.0.0.1")


@pytest.fixture(scope="module")
def photo(overfitted):
    """Its bytes, and its objects."""
    data = survey(open_folder(overfitted[1]))
    return data.read(data.photos[0]), data.photos[0].objects


def assert_on_the_objects(reply, objects):
    found = supervision.Detections.from_inference(reply.json())
    boxes = dict(zip(found["class_name"], found.xyxy.tolist(), strict=True))
    assert boxes == {item.label: pytest.approx(item.box, abs=6) for item in objects}


def test_a_photo_as_the_body_or_as_a_file_gives_boxes_on_its_objects(client, photo):
    as_curl_sends_it = {"Content-Type": "application/x-www-form-urlencoded"}
    raw = client.post("/detect", content=photo[0], headers=as_curl_sends_it)
    assert_on_the_objects(raw, photo[1])
    assert raw.json()["image"] == {"width": 320, "height": 240}
    assert client.post("/detect", files={"file": photo[0]}).json() == raw.json()


def test_boxes_are_in_the_upright_photos_pixels(client, photo):
    exif, buffer = Image.Exif(), io.BytesIO()
    exif[0x0112] = 6
    Image.open(io.BytesIO(photo[0])).rotate(90, expand=True).save(buffer, "PNG", exif=exif)
    assert_on_the_objects(client.post("/detect", content=buffer.getvalue()), photo[1])


def test_confidence_replaces_the_models_thresholds(client, photo):
    everything = client.post("/detect?confidence=0", content=photo[0]).json()["predictions"]
    assert min(item["confidence"] for item in everything) < 0.01


@pytest.mark.parametrize(
    "request_, status, cause",
    [
        ({"content": b""}, 400, "empty"),
        ({"content": b"https://example.com/a.jpg"}, 400, "not a JPEG"),
        ({"files": {"photo": b"x"}}, 400, "field 'file'"),
        ({"content": b"x", "headers": {"Content-Type": "multipart/form-data"}}, 400, "malformed"),
        ({"content": bytes(MAX_BODY_BYTES + 1)}, 413, "32 MiB"),
        ({"content": b"x", "params": {"confidence": 2}}, 422, "confidence"),
    ],
)
def test_a_bad_request_gets_its_cause_as_json(client, request_, status, cause):
    reply = client.post("/detect", **request_)
    assert reply.status_code == status
    assert cause in str(reply.json()["detail"])


@pytest.mark.parametrize("key, sent, status", [("k", "k", 200), ("k", "x", 401), (None, "k", 401)])
def test_off_loopback_only_health_is_open_without_the_key(detector, key, sent, status):
    # TestClient calls the application in this process, whatever address it is told it has.
    client = TestClient(create_api(detector, key), "http://belt-server")
    assert client.get("/model", headers={"Authorization": f"Bearer {sent}"}).status_code == status
    assert client.post("/detect", content=b"x").status_code == 401
    assert client.get("/health").status_code == 200


@pytest.mark.ray
@pytest.mark.xdist_group("fixed ports")
def test_coalray_serve_answers_and_leaves_nothing_behind(overfitted, photo):
    url = f"http://127.0.0.1:{(port := free_port())}"
    with background(*COALRAY, "serve", overfitted[0], "--port", port) as server:
        wait_for_http(f"{url}/health", server)
        assert_on_the_objects(
            httpx.post(f"{url}/detect", content=photo[0], trust_env=False), photo[1]
        )
        family = server.children(recursive=True)
        server.send_signal(signal.SIGTERM)
        assert server.wait(60) == 0
        wait_until(lambda: not any(map(is_running, family)), seconds=60)
