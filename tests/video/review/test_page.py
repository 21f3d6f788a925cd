"""The review page, in Chromium."""

import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager
from datetime import datetime
from pathlib import Path

import pytest
from playwright.sync_api import expect

from coalray.data.shards import Shards
from coalray.store.address import open_folder
from coalray.video.history.verdicts import Selection
from tests.backend import command
from tests.processes import CHECKOUT, background, free_port
from tests.video.alarms import detection, raise_alarm

_WITHOUT_TORCH_OR_RAY = """import sys
sys.modules.update(dict.fromkeys(["torch", "ray", "fastapi", "pyarrow", "pycocotools"]))
from coalray.cli.main import main
main()"""
CAMERA = "<b>it's & 二</b>"


@pytest.fixture
def page(browser):
    with browser.new_page(viewport={"width": 820, "height": 1180}, has_touch=True) as page:
        requests, errors = [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", errors.append)
        yield page
    assert errors == []
    assert all(request.startswith(("http://127.0.0.1:", "blob:", "data:")) for request in requests)


@contextmanager
def review_command(folder, port):
    """The command in a small install. It is killed when the block ends."""
    words = sys.executable, "-c", _WITHOUT_TORCH_OR_RAY, "review", folder, "--port", port
    with background(*words, stdout=subprocess.PIPE, text=True, cwd=CHECKOUT) as process:
        assert any(line.startswith("Open http://") for line in process.stdout)
        yield


@pytest.mark.slow
def test_a_false_alarm_survives_a_restart_and_reaches_training(
    page, model, clip, demo, tmp_path, local_backend
):
    command("watch", model, clip, "--name", "feeder")
    port, false = free_port(), page.get_by_role("button", name="False").first
    with review_command(tmp_path / "alarms", port):
        page.goto(f"http://127.0.0.1:{port}")
        expect(page.locator("h3")).to_contain_text(["wood", "iron", "wood", "iron"])
        expect(page.locator("article").first.locator("image")).to_have_count(2)
        expect(page.locator(".classes").first).to_contain_text("coal")
        false.tap()
        expect(false).to_have_attribute("aria-pressed", "true")
    with review_command(tmp_path / "alarms", port):
        page.reload()
        expect(false).to_have_attribute("aria-pressed", "true")
        expect(page.get_by_role("status")).to_contain_text("3 to judge, 0 right, 1 false")

    command("review", "--export", "verdicts")
    options = "--real-only", "--preset", "smoke", "--set", "detector.steps=1"
    command("train-detector", demo, "verdicts", "--out", "run", *options)
    (dataset,) = Path("run/dataset").iterdir()
    (sample,) = [s for s in Shards(open_folder(dataset)).samples("train") if s.model_labelled]
    assert sample.image == max(Path("alarms/frames").glob("*.jpg")).read_bytes()
    assert sample.instances == ()


def test_keys_undo_filters_and_new_alarms(page, serve, folder, verdicts):
    evening = datetime(2027, 3, 1, 17, 50).timestamp()
    for minutes in range(26):
        raise_alarm(folder, camera=CAMERA if minutes == 0 else "feeder", at=evening + 60 * minutes)
    cards, status = page.locator("article"), page.get_by_role("status")
    page.clock.install()
    page.goto(serve(key="密钥"))
    page.get_by_label("API key").fill("密钥")
    page.keyboard.press("Enter")
    expect(cards).to_have_count(24)
    expect(page.locator("h2")).to_contain_text(["18:00 to 06:00", "06:00 to 18:00"])

    page.keyboard.type("rf3")
    page.keyboard.down("f")
    page.keyboard.down("f")  # The key is held, and repeats.
    page.keyboard.up("f")
    page.once("dialog", lambda prompt: prompt.accept("<i>bolt"))
    page.keyboard.press("n")
    expect(status).to_have_text("21 to judge, 1 right, 2 false, 2 of another class")
    expect(cards.nth(4).locator("[aria-pressed=true]")).to_contain_text("<i>bolt")
    cards.first.get_by_role("button", name="False").tap()
    page.keyboard.type("uuu")
    expect(status).to_have_text("23 to judge, 1 right, 1 false, 1 of another class")
    assert {alarm.number: alarm.verdict for alarm in verdicts.judged(Selection())} == {
        26: ("right", "iron"),
        25: ("false", None),
        24: ("other", "wood"),
    }

    page.locator("#end").scroll_into_view_if_needed()
    expect(cards).to_have_count(26)
    expect(cards.first.locator("image")).to_have_count(0)
    page.keyboard.press("f")  # The alarm that keys acted on is out of sight.
    expect(page.locator("[aria-current]")).to_be_in_viewport()
    page.get_by_label("Verdict").select_option("False")
    expect(cards).to_have_count(1)
    page.get_by_label("Verdict").select_option("To judge")
    page.get_by_label("Shift").select_option("Mon 2027-03-01, 06:00 to 18:00")
    expect(cards).to_have_count(10)
    page.get_by_label("Camera").select_option(CAMERA)
    expect(cards).to_have_count(1)
    expect(cards).to_contain_text(CAMERA)

    raise_alarm(folder, camera=CAMERA, at=evening + 1)
    page.clock.fast_forward(5000)
    page.get_by_role("button", name="Show 1 new").tap()
    expect(cards).to_have_count(2)


def test_the_buttons_of_the_first_alarm_are_in_sight_on_a_small_laptop(page, serve, folder):
    raise_alarm(folder)
    page.set_viewport_size({"width": 1100, "height": 640})
    page.goto(serve())
    card, footer = (page.locator(name).bounding_box() for name in ("article", "footer"))
    assert card["y"] + card["height"] <= footer["y"]


def test_a_verdict_that_is_not_stored_is_not_shown_as_stored(page, serve, folder):
    raise_alarm(folder, others=[detection("coal", (80, 60, 140, 100))])
    page.goto(serve())
    expect(page.locator(".whole .other")).to_have_attribute("x", "80")
    right = page.get_by_role("button", name="Right")
    with closing(sqlite3.connect(folder / "history.sqlite")) as other:
        other.execute("BEGIN IMMEDIATE")
        right.tap()
        expect(page.get_by_role("alert")).to_contain_text("was not saved")
        expect(right).to_have_attribute("aria-pressed", "false")
    right.tap()
    expect(right).to_have_attribute("aria-pressed", "true")
    expect(page.get_by_role("alert")).to_be_hidden()


def test_a_failed_verdict_stays_marked_and_does_not_move_the_selection(page, serve, folder):
    for _ in range(4):
        raise_alarm(folder)
    failures = iter([True])

    def fail_once(route):
        route.abort() if next(failures, False) else route.continue_()

    page.route("**/verdict", fail_once)
    cards, marked = page.locator("article"), page.locator("article.unsaved")
    page.goto(serve())
    expect(cards).to_have_count(4)
    page.keyboard.type("rrr")
    expect(page.get_by_role("status")).to_contain_text("2 to judge, 2 right")
    expect(page.get_by_role("alert")).to_contain_text("was not saved")
    expect(cards.last).to_have_attribute("aria-current", "true")
    expect(marked).to_have_count(1)

    marked.get_by_role("button", name="Right").tap()
    expect(cards.first).to_have_attribute("data-state", "right")
    expect(marked).to_have_count(0)
    expect(page.get_by_role("alert")).to_be_hidden()
