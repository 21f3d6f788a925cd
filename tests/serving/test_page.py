"""The pages at `/` and `/docs`, in Chromium."""

import re
import shlex
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect
from starlette.responses import HTMLResponse

from coalray.data.detections import Point
from coalray.inference.detector import Detector
from coalray.serving.access import digest
from coalray.serving.api import create_api
from coalray.serving.uploads import MAX_BODY_BYTES
from tests.evaluation.made import detection
from tests.processes import free_port
from tests.serving.servers import serving

NAME = "it's <b>$(a).jpg"
KEY = "clé 密"
_GREY_OF_PICTURE = """async image => {
    const picture = Object.assign(new Image(), {src: image.getAttribute("href")});
    await picture.decode();
    const pen = new OffscreenCanvas(picture.width, picture.height).getContext("2d");
    pen.drawImage(picture, 0, 0);
    const at = (x, y) => pen.getImageData(x * picture.width, y * picture.height, 1, 1).data[0];
    return [picture.width, picture.height, at(0.1, 0.1), at(0.9, 0.1), at(0.1, 0.9)];
}"""


@pytest.fixture
def page(browser):
    with browser.new_page(permissions=["clipboard-read"]) as page:
        requests, errors = [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", errors.append)
        page.clock.install()
        yield page
    assert errors == []
    assert all(request.startswith(("http://127.0.0.1:", "blob:", "data:")) for request in requests)


@pytest.fixture(scope="module")
def running_server():
    server = SimpleNamespace()

    async def present_application(scope, receive, send):
        if scope["type"] == "http":
            await server.application(scope, receive, send)

    with serving(present_application) as server.url:
        yield server


@pytest.fixture
def server(running_server, detector):
    """A test may put another `application` behind its `url` at any time."""
    running_server.application = create_api(detector, None)
    return running_server


def with_thresholds(overfitted, threshold):
    detector = Detector.load(overfitted[0])
    detector.card.thresholds = dict.fromkeys(detector.card.classes, threshold)
    return detector


def choose(page, data, name="a.jpg"):
    page.set_input_files("#files", {"name": name, "mimeType": "image/jpeg", "buffer": data})


def drop(page, *paths, last_over=(99, 99)):
    data = {"items": [], "files": list(map(str, paths)), "dragOperationsMask": 1}
    session = page.context.new_cdp_session(page)
    for kind, (x, y) in ("dragEnter", last_over), ("dragOver", last_over), ("drop", (99, 99)):
        session.send("Input.dispatchDragEvent", {"type": kind, "x": x, "y": y, "data": data})


def enter_key(page, key):
    page.get_by_label("API key").fill(key)
    page.get_by_role("button", name="Use", exact=True).click()


def skip_ahead_until(page, locator, text):
    """Run the page's clock fast, which brings its next poll or its timeout."""
    for _ in range(300):
        if any(text in shown for shown in locator.all_text_contents()):
            return
        page.clock.fast_forward(3000)
        page.wait_for_timeout(100)
    pytest.fail(f"{text!r} is not in {locator.all_text_contents()}")


def assert_boxes(page, detections):
    expect(page.locator(".outdated")).to_have_count(0)
    expect(page.locator("rect")).to_have_count(len(detections.predictions))
    drawn = page.locator("rect").evaluate_all("boxes => boxes.map(box => +box.getAttribute('x'))")
    assert drawn[::-1] == pytest.approx([found.box[0] for found in detections.predictions])


def test_a_photo_waits_for_the_key_and_gives_boxes_and_a_curl_line(page, server, detector, photo):
    server.application = create_api(detector, digest(KEY.encode()))
    page.goto(server.url)
    expect(page.get_by_role("alert")).to_have_text("This server needs its API key.")
    choose(page, photo[0], NAME)
    enter_key(page, "guess")
    expect(page.get_by_role("alert")).to_have_text("That key is wrong.")
    enter_key(page, KEY)
    assert_boxes(page, detector.detect(photo[0]))
    expect(page.locator("rect")).to_have_count(len(photo[1]))
    expect(page.locator("figcaption")).to_contain_text(NAME)

    page.get_by_role("slider").fill("1")
    expect(page.locator("figcaption")).to_contain_text("nothing found")
    page.get_by_role("button", name="Copy").click()
    assert shlex.split(page.evaluate("navigator.clipboard.readText()")) == [
        *("curl", "-H", "Authorization: Bearer $COALRAY_API_KEY"),
        *("--data-binary", f"@{NAME}", f"{server.url}/detect?confidence=1"),
    ]


def test_captions_hide_no_object_in_a_crowd_and_each_class_keeps_one(page, server, detector, photo):
    reply = detector.detect(photo[0])
    boxes = [("iron", 10, 50), ("iron", 10, 72), ("wood", 10, 94), ("iron", 200, 72)]
    reply.predictions = [
        detection(label, (x, y, x + 30, y + 20), 0.9 - 0.1 * rank)
        for rank, (label, x, y) in enumerate(boxes)
    ]

    async def detect(*_):
        return reply.model_dump_json()

    server.application = create_api(detector, None, detect)
    page.goto(server.url)
    choose(page, photo[0])
    assert_boxes(page, reply)
    expect(page.locator("text")).to_have_text(["iron 0.60", "wood 0.70", "iron 0.90"])


def test_outlines_are_drawn(page, server, detector, photo):
    reply = detector.detect(photo[0])
    reply.predictions[0].points = [Point(10, 20), Point(90.5, 20), Point(10, 80)]

    async def detect(*_):
        return reply.model_dump_json()

    server.application = create_api(detector, None, detect)
    page.goto(server.url)
    choose(page, photo[0])
    expect(page.locator("polygon")).to_have_attribute("points", "10,20 90.5,20 10,80")


def test_a_new_model_of_the_same_version_is_announced_and_detects_earlier_photos_again(
    page, server, detector, overfitted, photo
):
    page.goto(server.url)
    choose(page, photo[0])
    assert_boxes(page, detector.detect(photo[0]))
    expect(page.locator("#notice")).to_be_hidden()

    new = with_thresholds(overfitted, 0.001)
    assert len(new.detect(photo[0]).predictions) > len(photo[1])
    server.application = create_api(new, None)
    skip_ahead_until(page, page.locator("#notice"), "The model changed")
    expect(page.locator("#notice")).to_be_visible()
    assert_boxes(page, new.detect(photo[0]))


def test_boxes_are_those_of_detect_at_any_confidence_and_the_controls_stay_in_view(
    page, server, overfitted, photo
):
    detector = with_thresholds(overfitted, 0.002)
    assert detector.detect(photo[0]) != detector.detect(photo[0], 0.05)
    server.application = create_api(detector, None)
    page.set_viewport_size({"width": 360, "height": 400})
    page.goto(server.url)
    choose(page, photo[0])
    assert_boxes(page, detector.detect(photo[0]))
    thresholds = [f"{name} 0.0020" for name in detector.card.classes]
    expect(page.get_by_role("listitem")).to_have_text(thresholds)
    expect(page.locator("#controls")).to_have_css("--knob-colour", "transparent")

    page.locator("figcaption").scroll_into_view_if_needed()
    expect(page.get_by_role("heading")).not_to_be_in_viewport()
    expect(page.get_by_role("slider")).to_be_in_viewport()
    assert page.evaluate("document.documentElement.scrollWidth") == 360

    page.get_by_label("Exact confidence").fill("0.001")
    page.keyboard.press("Enter")
    assert_boxes(page, detector.detect(photo[0], 0.001))
    expect(page.locator("#controls")).not_to_have_css("--knob-colour", "transparent")
    page.get_by_role("slider").fill("0.3")
    assert_boxes(page, detector.detect(photo[0], 0.3))
    page.get_by_role("checkbox").check()
    assert_boxes(page, detector.detect(photo[0]))


def test_a_stopped_server_is_not_blamed_on_the_key_and_is_tried_again(page, detector, photo):
    application, port = create_api(detector, digest(b"k")), free_port()
    with serving(application, port) as url:
        page.goto(url)
        expect(page.get_by_role("alert")).to_contain_text("needs its API key")
    enter_key(page, "k")
    choose(page, photo[0])
    expect(page.get_by_role("alert")).to_contain_text("cannot be reached")
    with serving(application, port):
        skip_ahead_until(page, page.locator("figcaption"), photo[1][0].label)
        expect(page.get_by_role("alert")).to_be_hidden()


def test_a_cut_link_times_out_and_a_gateways_error_is_tried_again(page, server, photo):
    working = server.application

    async def silent(scope, receive, send):
        while (await receive())["type"] != "http.disconnect":
            pass

    def photos_go_to(other):
        async def application(scope, *channels):
            await (other if scope["method"] == "POST" else working)(scope, *channels)

        return application

    page.goto(server.url)
    server.application = silent
    skip_ahead_until(page, page.locator("#problem"), "did not answer within 10 s")
    choose(page, photo[0])
    for application, text in [
        (photos_go_to(silent), "did not answer within 65 s"),
        (photos_go_to(HTMLResponse("<h1>Bad gateway</h1>", 502)), "The server answers 502."),
        (working, photo[1][0].label),
    ]:
        server.application = application
        skip_ahead_until(page, page.locator("figcaption"), text)
    expect(page.locator(".failed")).to_have_count(0)


def test_a_dropped_folders_photos_show_as_the_server_decodes_them(page, server, tmp_path):
    grey = np.full((60, 80), 50, np.uint8)
    grey[:30, :40] = 250
    turned = Image.Exif()
    turned[0x0112] = 6
    folder = tmp_path / "belt"
    (folder / "night").mkdir(parents=True)
    Image.fromarray(grey).save(folder / "a.tif")
    Image.fromarray(grey.astype(np.uint16) * 16).save(folder / "b.png")
    Image.fromarray(grey).rotate(90, expand=True).save(folder / "night/c.webp", exif=turned)
    (folder / "labels.json").write_text("{}")

    page.goto(server.url)
    drop(page, folder)
    names = "belt/a.tif", "belt/b.png", "belt/night/c.webp"
    expect(page.locator("figcaption")).to_have_text([re.compile(f"^{name}: ") for name in names])
    expect(page.locator("#notice")).to_contain_text("not photos were left out: 1.")
    expect(page.locator(".outdated")).to_have_count(0)
    for image in page.locator("#photos image").all():
        assert image.evaluate(_GREY_OF_PICTURE) == pytest.approx([80, 60, 250, 50, 50], abs=4)


def test_a_bad_file_gets_its_cause_and_stops_no_other(page, server, photo, tmp_path):
    files = {"text.jpg": b"x", "film.mp4": bytes(MAX_BODY_BYTES + 1), "good.jpg": photo[0]}
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)
    page.goto(server.url)
    drop(page, *(tmp_path / name for name in files))
    causes = ["not a JPEG", f"file is larger than {MAX_BODY_BYTES // 2**20} MiB"]
    expect(page.locator("figcaption")).to_contain_text([*causes, photo[1][0].label])
    (tmp_path / "good.jpg").unlink()
    page.get_by_role("slider").fill("0.9")
    expect(page.locator("figcaption")).to_contain_text([*causes, "cannot be read"])
    expect(page.get_by_role("alert")).to_be_hidden()


def test_docs_open_with_no_key_and_no_cdn_and_authorize_a_request(page, server, detector, photo):
    server.application = create_api(detector, digest(b"k"))
    page.goto(f"{server.url}/docs")
    page.get_by_role("button", name="Authorize", exact=True).click()
    dialog = page.locator(".modal-ux")
    dialog.get_by_role("textbox").fill("k")
    dialog.get_by_text("Authorize", exact=True).click()
    dialog.get_by_text("Close", exact=True).click()
    page.get_by_text("/detect", exact=True).click()
    page.get_by_role("button", name="Try it out").click()
    file = {"name": "a.jpg", "mimeType": "image/jpeg", "buffer": photo[0]}
    page.set_input_files("input[type=file]", file)
    page.get_by_role("button", name="Execute").click()
    expect(page.locator(".live-responses-table")).to_contain_text(f'"{photo[1][0].label}"')


def test_a_photo_is_taken_when_it_is_dropped_on_another_element_than_it_was_last_over(
    page, server, photo, tmp_path
):
    (tmp_path / "a.jpg").write_bytes(photo[0])
    page.goto(server.url)
    expect(page.get_by_role("slider")).to_be_visible()
    drop(page, tmp_path / "a.jpg", last_over=(1, 1))
    expect(page.locator("figcaption")).to_contain_text("a.jpg")
