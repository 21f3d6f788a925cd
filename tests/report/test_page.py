"""The report, in Chromium."""

import io
import re
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
from PIL import Image

from coalray.cli.printing import print_scores
from coalray.data.images import encode
from coalray.data.sample import Instance, Sample
from coalray.data.shards import ShardManifest, checksums, write_shards
from coalray.evaluation.coco import Evaluation
from coalray.report.page import Model, ReportContent, render
from coalray.report.results import BASELINE, RunMetrics
from coalray.report.table_text import TextTable
from coalray.report.tables import Tables
from coalray.store.address import open_folder
from coalray.training.history import History
from tests.evaluation.made import SIZE, THRESHOLDS, blobs
from tests.report import made

PHOTO = encode(Image.new("RGB", (SIZE.width, SIZE.height)))
CHINESE, AWKWARD = "锚杆", "<b>a_class_whose_name_is_long_and_has_no_space_at_all"
CLASSES = [*THRESHOLDS, CHINESE, AWKWARD, *(f"class number {n}" for n in range(8))]
PHONE, A4, DESKTOP = 360, 718, 1280


@pytest.fixture(scope="module")
def evaluation():
    truth, found = blobs(1, 0.15)
    truth[0] += [Instance(CHINESE, (0, 0, 9, 9)), Instance(AWKWARD, (390, 290, 399, 299))]
    return Evaluation(truth, found, THRESHOLDS)


@pytest.fixture(scope="module")
def report(evaluation, demo_index, tmp_path_factory):
    """A report with every section, on twelve classes."""
    run, scores = open_folder(tmp_path_factory.mktemp("run")), evaluation.scores()
    metrics = RunMetrics.model_construct(
        version=1,
        delivered=BASELINE,
        val={BASELINE: scores},
        synthetic_gain=None,
        test=None,
        recipe="",
    )
    history = History(losses=[{"step": 1, "confidence": 1, "localisation": 1}])
    pasted = Sample("a", PHOTO, SIZE.width, SIZE.height, "train", source="paste")
    pasted = replace(pasted, instances=(Instance(CHINESE, (0, 0, 200, 200)),))
    shards = write_shards(run, "train", [pasted])
    ShardManifest(files=checksums(shards), classes=CLASSES, shards=shards).save(run)
    generators = [
        (run / name, made.generator(run / name, label, made.quality(recall=recall)))
        for name, label, recall in (("noise", CHINESE, 0), ("good", AWKWARD, 0.4))
    ]
    counts = dict.fromkeys(CLASSES, 1000)
    data = demo_index.summary().model_copy(
        update={"boxes": counts, "by_split": dict.fromkeys(("train", "val", "test"), counts)}
    )
    data.negatives_by_split = {"train": 1, "val": 0, "test": 0}
    content = ReportContent(
        stamp="",
        name="belt",
        data=data,
        generators=generators,
        skipped={},
        synthetic=run,
        model=Model(metrics, evaluation, lambda _: PHOTO, {BASELINE: history}),
        live_version=1,
        comparison=made.comparison(CLASSES, -0.0001),
        tables=Tables.model_construct(),
    )
    by_class = TextTable("By class", ["model", *CLASSES], [["ssd", *["0.700 (0.400)"] * 12]])
    with mock.patch("coalray.report.page.as_text", return_value={"Detectors": [by_class]}):
        run.write("report.html", render(content).encode())
    return run.path / "report.html"


@pytest.fixture(scope="module")
def tab(browser):
    return browser.new_page()


@pytest.fixture
def page(tab, report):
    tab.emulate_media(media="screen", color_scheme="light")
    tab.set_viewport_size({"width": DESKTOP, "height": 800})
    tab.goto(report.as_uri())
    return tab


def cells(page, title, table=0):
    """The texts of the row with this title, in the first table that has one or in a later one."""
    header = page.get_by_role("rowheader", name=title, exact=True)
    return page.locator("tr", has=header).nth(table).locator("td").all_inner_texts()


def pixels(element):
    return np.array(Image.open(io.BytesIO(element.screenshot())).convert("RGB"))


def test_the_report_and_the_terminal_show_the_same_scores(page, evaluation, capsys):
    scores, text = evaluation.scores(), page.inner_text("body")
    wood, small = scores.confusion["wood"], scores.per_pixel_size["small"]
    kinds = scores.false_alarm_kinds["wood"]
    counts = wood.taken_for.get("iron", 0), wood.missed, kinds.stray
    assert cells(page, "wood")[2:5] == [str(count) for count in counts]
    assert cells(page, "wood", table=2) == [str(count) for _, count in kinds]
    assert cells(page, "Small: under 32x32 px")[:2] == [str(small.objects), f"{small.ap:.3f}"]
    assert cells(page, "All classes") == [
        "30",
        f"{scores.masks.ap:.3f}",
        f"{scores.masks.ap50:.3f}",
    ]
    assert "-0.000" not in text

    print_scores(scores)
    printed = " ".join(capsys.readouterr().out.split())
    assert f"(all) 30 {scores.masks.ap50:.3f} {scores.masks.ap:.3f}" in printed
    assert "have a stray box" in printed and "have a stray box" in text


def test_a_clear_photo_in_training_alone_leaves_the_warning(page):
    assert cells(page, "Photos of a clear belt") == ["1", "0", "0"]
    assert "No validation photo shows a clear belt" in page.inner_text("body")


def test_a_generator_has_a_verdict_and_the_number_that_it_trained_on(page):
    assert cells(page, f"{CHINESE}: poor")[0] == cells(page, f"{AWKWARD}: passed")[0] == "135"
    assert page.locator(".caution", has_text="cover almost none").count() == 1
    assert {"KID and FID", "Copies", "In brackets"} < set(page.locator("dt").all_inner_texts())


def test_captions_are_text_in_any_script_and_their_keys_have_the_colours_of_the_boxes(page):
    page.set_viewport_size({"width": PHONE, "height": 800})
    figures = page.locator(".gallery figure")
    synthetic, missed = figures.filter(has_text=CHINESE).all()
    false_alarm = figures.last
    assert [one.locator(".key").count() for one in (synthetic, missed, false_alarm)] == [1, 1, 2]
    assert figures.filter(has_text=AWKWARD).count() == 1
    assert synthetic.locator("figcaption").bounding_box()["height"] > 14

    page.set_viewport_size({"width": DESKTOP, "height": 800})
    page.add_style_tag(content=".gallery { display: block }")  # Scaling would blur thin lines.
    for figure in synthetic, missed, false_alarm:
        picture = pixels(figure.locator("img")).astype(int)
        for key in figure.locator(".key").all():
            colour = re.findall(r"\d+", key.evaluate("key => getComputedStyle(key).borderColor"))
            assert (abs(picture - list(map(int, colour))).max(axis=2) < 20).sum() > 20


@pytest.mark.parametrize("media, width", [("screen", PHONE), ("screen", DESKTOP), ("print", A4)])
def test_nothing_is_cut_off_or_hidden(page, media, width):
    page.emulate_media(media=media)
    page.set_viewport_size({"width": width, "height": 800})
    too_narrow = page.locator("html, .scroll, th, td, figure").evaluate_all(
        "all => all.filter(one => one.scrollWidth > one.clientWidth + 1).map(one => one.innerText)"
    )
    assert too_narrow == []
    assert page.locator("td:visible").count() == page.locator("td").count()


@pytest.mark.parametrize(
    "media, scheme, is_dark",
    [("screen", "light", False), ("screen", "dark", True), ("print", "dark", False)],
)
def test_text_and_charts_follow_dark_mode_except_on_paper(page, media, scheme, is_dark):
    page.emulate_media(media=media, color_scheme=scheme)
    for selector in "h1", ".answer", "table", "img.chart":
        grey = pixels(page.locator(selector).first).mean(axis=2)
        assert (np.median(grey) < 128) == is_dark
        assert np.ptp(grey) > 128
