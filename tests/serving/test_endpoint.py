import io
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import psutil
import pytest
import supervision
from fastapi.testclient import TestClient
from PIL import Image

from benchmarks.plant.belt import belt_frame, save_colour_model
from benchmarks.serving.endpoint import replicas_of
from coalray.data.frames.trace import Trace
from coalray.data.images import decode_resized, encode
from coalray.data.splits.near_duplicates import make_thumbnail
from coalray.inference.card import SeenPhotos
from coalray.inference.detector import Detector
from coalray.serving.access import digest
from coalray.serving.api import create_api
from coalray.serving.pages import PAGE_PATHS
from coalray.serving.uploads import MAX_BODY_BYTES
from coalray.store.fingerprints import checksum
from tests.processes import (
    COALRAY,
    background,
    free_port,
    is_loopback,
    is_running,
    no_outside_contact,
    wait_for_http,
    wait_until,
)
from tests.serving.servers import serving


@pytest.fixture(scope="module")
def client(detector):
    return TestClient(create_api(detector, None), "http://127.0.0.1")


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
    everything = client.post("/detect?confidence=0", content=photo[0]).json()
    assert min(item["confidence"] for item in everything["predictions"]) < 0.01
    for path, value in (
        ("/detect", "0"),
        ("/detect?confidence=0", "0"),
        ("/detect?confidence=0", ""),
    ):
        reply = client.post(path, data={"confidence": value}, files={"file": photo[0]})
        assert reply.json() == everything


@pytest.mark.parametrize(
    "request_, status, cause",
    [
        ({"content": b""}, 400, "empty"),
        ({"content": b"https://example.com/a.jpg"}, 400, "not a JPEG"),
        ({"files": {"photo": b"x"}}, 400, "field 'file'"),
        ({"content": b"x", "headers": {"Content-Type": "multipart/form-data"}}, 400, "malformed"),
        ({"content": bytes(MAX_BODY_BYTES + 1)}, 413, "32 MiB"),
        ({"content": b"x", "params": {"confidence": 2}}, 422, "from 0 to 1"),
        ({"content": b"x", "params": {"confidence": "nan"}}, 422, "from 0 to 1"),
        ({"files": {"file": b"x"}, "data": {"confidence": "50%"}}, 422, "from 0 to 1"),
        ({"files": [("file", b"x"), ("file", b"y")]}, 400, "2 files"),
        ({"files": {"file": b"x", "other": b"y"}}, 400, "2 files"),
        ({"files": {"file": b"x"}, "data": {"threshold": 1}}, 400, "'threshold' is unknown"),
        ({"content": b"x", "params": {"conf": 1}}, 400, "'conf' is unknown"),
        ({"content": b"x", "params": {"confidence": [0, 1]}}, 400, "different values"),
    ],
)
def test_a_bad_request_gets_its_cause_as_json(client, request_, status, cause):
    reply = client.post("/detect", **request_)
    assert reply.status_code == status
    assert cause in reply.json()["detail"]


@pytest.mark.parametrize("key, sent, status", [("k", "k", 200), ("k", "x", 401), (None, "k", 401)])
def test_off_loopback_only_health_and_the_pages_are_open_without_the_key(
    detector, key, sent, status
):
    # TestClient calls the application in this process, whatever address it is told it has.
    client = TestClient(create_api(detector, key and digest(key.encode())), "http://belt-server")
    assert client.get("/model", headers={"Authorization": f"Bearer {sent}"}).status_code == status
    for path in "/detect", "/preview", "/metrics", "/health/../model", "/swagger/%2e%2e/model":
        assert client.post(path, content=b"x").status_code == 401
    for path in "/health", *PAGE_PATHS:
        reply = client.get(path)
        assert reply.status_code == 200
        assert not [name for name in reply.headers if "model" in name]
        assert client.post(path, content=iter([b"x"])).status_code == 413


@pytest.mark.parametrize(
    "host, status",
    [
        ("LocalHost:8000", 200),
        ("[::1]:8000", 200),
        ("127.0.0.1.example", 401),
        ("a.example:80", 401),
    ],
)
def test_without_a_key_a_site_that_points_its_name_at_loopback_is_refused(client, host, status):
    assert client.get("/model", headers={"Host": host}).status_code == status


def test_no_route_lists_the_training_photos_or_gives_away_their_thumbnails(tmp_path):
    detector, picture = Detector.load(save_colour_model(tmp_path)), belt_frame(5)
    trace = Trace.of("a.jpg", make_thumbnail(picture))
    detector.card.record_seen(SeenPhotos().with_pseudo_labelled({"its-fingerprint": trace}))
    assert trace.thumbnail in detector.card.model_dump_json()
    api = create_api(detector, None)
    client = TestClient(api, "http://127.0.0.1")
    replies = [client.get(path) for path in (*PAGE_PATHS, "/metrics")]
    for path, methods in api.openapi()["paths"].items():
        for method in methods:
            body = encode(picture) if method == "post" else None
            replies.append(client.request(method, path, content=body))
    for reply in replies:
        assert reply.status_code == 200
        assert trace.thumbnail not in f"{reply.headers} {reply.text}"
        assert "its-fingerprint" not in reply.text


def test_replies_behind_the_key_name_the_models_version(overfitted, photo):
    detector = Detector.load(overfitted[0])
    detector.card.version = 7
    client = TestClient(create_api(detector, None), "http://127.0.0.1")
    replies = [client.post("/detect", content=body) for body in (photo[0], b"no photo")]
    replies.append(client.get("/model"))
    assert [reply.headers["X-Model-Version"] for reply in replies] == ["7"] * 3
    assert replies[-1].json()["version"] == 7


def test_too_many_pixels_are_refused(client):
    file = io.BytesIO()
    Image.new("1", (9000, 9000)).save(file, "PNG")
    assert client.post("/detect", content=file.getvalue()).status_code == 413


def test_large_photos_share_one_decoder_and_their_previews_fit_a_screen(client, monkeypatch):
    file, threads = io.BytesIO(), set()
    Image.new("1", (3200, 800)).save(file, "PNG")

    def noting_the_thread(*arguments):
        threads.add(threading.get_ident())
        return decode_resized(*arguments)

    monkeypatch.setattr("coalray.serving.api.decode_resized", noting_the_thread)
    with ThreadPoolExecutor(3) as pool:
        sent = [pool.submit(client.post, "/preview", content=file.getvalue()) for _ in range(3)]
    assert {Image.open(io.BytesIO(one.result().content)).size for one in sent} == {(1600, 400)}
    assert len(threads) == 1


def test_schemathesis_finds_no_server_error(detector, tmp_path):
    with serving(create_api(detector, None)) as url:
        options = "--checks=not_a_server_error --max-examples=40 --seed=0 --no-color"
        command = [
            sys.executable,
            "-m",
            "schemathesis.cli",
            "run",
            f"{url}/openapi.json",
            *options.split(),
        ]
        result = subprocess.run(
            command,
            cwd=tmp_path,
            capture_output=True,
            text=True,
            check=False,
            env=os.environ | {"no_proxy": "127.0.0.1"},
        )
    assert (result.returncode, "Tested: 4" in result.stdout) == (0, True), (
        result.stdout + result.stderr
    )


def assert_requests_at_once_get_their_own_answers(client, photo):
    """Send requests that can share a batch, and return how many of them succeeded."""
    data, objects = photo
    kinds = [("/detect", data), ("/detect?confidence=1", data), ("/detect", b"no photo")]
    with ThreadPoolExecutor(12) as pool:
        sent = [pool.submit(client.post, path, content=body) for path, body in kinds * 4]
    replies = [request.result() for request in sent]
    for reply in replies[0::3]:
        assert_on_the_objects(reply, objects)
    assert [reply.json()["predictions"] for reply in replies[1::3]] == [[]] * 4
    assert [reply.status_code for reply in replies[2::3]] == [400] * 4
    return 8


def assert_pages_and_forms_pass_the_proxy(client, photo):
    for path in PAGE_PATHS:
        assert client.get(path, headers={"Authorization": ""}).status_code == 200
    assert Image.open(io.BytesIO(client.post("/preview", content=photo).content)).size == (320, 240)
    assert client.post("/detect", files=[("file", photo)] * 2).status_code == 400
    assert client.post("/detect", files={"file": photo}, data={"confidence": 2}).status_code == 422


def assert_sigterm_lets_a_request_finish(server, client, photo):
    with socket.create_connection(("127.0.0.1", client.base_url.port), 60) as raw:
        raw.sendall(
            b"POST /detect HTTP/1.1\r\nAuthorization: Bearer k\r\nExpect: 100-continue\r\n"
            b"Content-Length: %d\r\n\r\n" % len(photo)
        )
        assert raw.recv(100).startswith(b"HTTP/1.1 100")
        server.send_signal(signal.SIGTERM)
        wait_until(lambda: "stopping" in client.get("/health").text, server)
        raw.sendall(photo)
        assert raw.recv(12) == b"HTTP/1.1 200"


@pytest.mark.ray
@pytest.mark.xdist_group("fixed ports")
def test_coalray_serve_fails_no_request_through_new_models_a_killed_replica_and_sigterm(
    overfitted, photo, tmp_path
):
    model, log = shutil.copytree(overfitted[0], tmp_path / "model"), tmp_path / "log"
    port = free_port()
    url, statuses, stop = f"http://127.0.0.1:{port}", [], threading.Event()
    client = httpx.Client(
        base_url=url, trust_env=False, timeout=60, headers={"Authorization": "Bearer k"}
    )

    def keep_asking():
        while not stop.wait(0.05):
            statuses.append(client.post("/detect", content=photo[0]).status_code)

    def put(graph, threshold):
        card = json.loads((model / "model.json").read_text())
        card["files"]["model.onnx"], card["thresholds"]["coal"] = checksum(graph), threshold
        (model / "model.onnx").write_bytes(graph)
        (model / "model.json").write_text(json.dumps(card))

    command = *COALRAY, "serve", model, "--port", port
    own = {"COALRAY_API_KEY": "k", "no_proxy": ""}
    with (
        log.open("w") as file,
        no_outside_contact() as trap,
        background(*command, stderr=file, env=os.environ | trap | own) as server,
    ):
        wait_for_http(f"{url}/health", server)
        silent = socket.create_connection(("127.0.0.1", port), 60)
        assert_pages_and_forms_pass_the_proxy(client, photo[0])
        assert_on_the_objects(client.post("/detect", content=photo[0]), photo[1])
        assert_on_the_objects(client.post("/detect", content=photo[0] + bytes(5 << 20)), photo[1])
        successes = 2 + assert_requests_at_once_get_their_own_answers(client, photo)
        pids = {process.pid for process in server.children(recursive=True)}
        listening = [s for s in psutil.net_connections() if s.pid in pids and s.status == "LISTEN"]
        assert len(listening) > 3 and [s for s in listening if not is_loopback(s.laddr)] == []
        assert httpx.get(f"{url}/metrics", trust_env=False).status_code == 401
        with socket.create_connection(("127.0.0.1", port), 30) as raw:
            raw.sendall(
                b"POST /detect HTTP/1.1\r\nAuthorization: Bearer k\r\n"
                b"Content-Length: 9999999999\r\n\r\n"
            )
            assert raw.recv(12) == b"HTTP/1.1 413"

        asking = threading.Thread(target=keep_asking, daemon=True)
        asking.start()
        put(b"not a network", 0.11)
        wait_until(lambda: "goes on serving. model.onnx does not run" in log.read_text(), server)
        put((overfitted[0] / "model.onnx").read_bytes(), 0.12)
        wait_until(lambda: "Now serving" in log.read_text(), server)
        assert client.get("/model").json()["thresholds"]["coal"] == 0.12
        replicas = replicas_of(server)
        assert replicas
        for replica in replicas:
            replica.kill()
        before = len(statuses)
        wait_until(lambda: len(statuses) > before + 5, server)
        stop.set()
        asking.join()
        assert (
            set(statuses[:before]) == {200} and set(statuses) <= {200, 503} and statuses[-1] == 200
        )
        successes += statuses.count(200)
        counted = f'coalray_request_seconds_count{{status="200"}} {successes}.0'
        assert counted in client.get("/metrics").text

        with silent:
            assert silent.recv(1) == b""

        family = server.children(recursive=True)
        assert_sigterm_lets_a_request_finish(server, client, photo[0])
        assert server.wait(60) == 0
        wait_until(lambda: not any(map(is_running, family)), seconds=60)
