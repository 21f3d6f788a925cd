"""The page at `/`, in Chromium."""

import shlex
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from coalray.data.detections import Point
from coalray.serving.access import digest
from coalray.serving.api import create_api
from tests.serving.servers import serving

NAME = "it's <b>$(a).jpg"
_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


@pytest.fixture
def page():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=_QUIET)
        expect.set_options(timeout=30_000)
        yield browser.new_page(permissions=["clipboard-read"])


def test_key_photos_boxes_slider_and_curl_line(page, detector, photo):
    requests, errors = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", errors.append)
    with serving(create_api(detector, digest(b"secret"))) as url:
        page.goto(url)
        page.get_by_label("API key").fill("secret")
        page.get_by_role("button", name="Use", exact=True).click()
        expect(page.locator("#classes")).to_contain_text("coal")

        dropped = page.evaluate_handle(
            """([bytes, name]) => {
                const files = new DataTransfer();
                files.items.add(new File([new Uint8Array(bytes)], name));
                return files;
            }""",
            [list(photo[0]), NAME],
        )
        page.dispatch_event("body", "drop", {"dataTransfer": dropped})
        expect(page.locator("rect")).to_have_count(len(photo[1]))
        expect(page.locator("figcaption")).to_contain_text(NAME)
        drawn = sorted(float(box.get_attribute("x")) for box in page.locator("rect").all())
        assert drawn == pytest.approx(sorted(item.box[0] for item in photo[1]), abs=6)

        page.get_by_label("Confidence").fill("1")
        expect(page.locator("rect")).to_have_count(0)
        page.get_by_role("button", name="Copy").click()
        assert shlex.split(page.evaluate("navigator.clipboard.readText()")) == [
            *("curl", "-H", "Authorization: Bearer $COALRAY_API_KEY"),
            *("--data-binary", f"@{NAME}", f"{url}/detect?confidence=1"),
        ]

        page.set_input_files("#files", {"name": "a.jpg", "mimeType": "image/jpeg", "buffer": b"x"})
        expect(page.locator(".failed")).to_contain_text("not a JPEG")
    assert errors == []
    assert all(request.startswith((url, "blob:", "data:")) for request in requests)


def test_outlines_are_drawn_and_follow_the_slider(page, detector, photo):
    reply = detector.detect(photo[0])
    reply.predictions[0].points = [Point(10, 20), Point(90.5, 20), Point(10, 80)]

    async def detect(*_):
        return reply.model_dump_json()

    with serving(create_api(detector, None, detect)) as url:
        page.goto(url)
        file = {"name": "a.jpg", "mimeType": "image/jpeg", "buffer": photo[0]}
        page.set_input_files("#files", file)
        expect(page.locator("rect")).to_have_count(len(reply.predictions))
        expect(page.locator("polygon")).to_have_attribute("points", "10,20 90.5,20 10,80")
        page.get_by_label("Confidence").fill("1")
        expect(page.locator("polygon")).to_have_count(0)
