import json
import shutil
import subprocess
import sys

import pytest
from PIL import Image

from coalray import Detector
from coalray.data.demo import draw_demo
from coalray.store.address import open_folder
from tests.processes import coalray, free_port


@pytest.fixture(scope="module")
def photos(demo):
    return demo


def assert_refused(result, cause):
    assert (result.returncode, result.stdout) == (2, "")
    assert cause in result.stderr.splitlines()[-1]
    assert "Traceback" not in result.stderr


@pytest.mark.parametrize(
    "arguments, cause",
    [
        ("{tmp}/absent --out {tmp}/run", "absent is not a folder"),
        ("{photos}/images --out {tmp}/run", "Found no labels"),
        ("{photos} --out {tmp}/run --set detector.stpes=1", "Did you mean 'detector.steps'?"),
        ("{photos} --out {tmp}/run --preset fast", "no preset 'fast'"),
        ("{photos} --out s3://plant/run", "Cannot reach s3://plant/run: no answer from"),
        ("{photos} --out {photos}", "the dataset's own folder"),
    ],
)
def test_a_mistake_is_named_before_anything_is_written(tmp_path, photos, arguments, cause):
    words = arguments.format(tmp=tmp_path, photos=photos).split()
    result = coalray("run", *words, AWS_ENDPOINT_URL=f"http://127.0.0.1:{free_port()}")
    assert_refused(result, cause)
    assert len(result.stderr.splitlines()) == 1
    assert not (tmp_path / "run").exists()


def test_a_run_never_replaces_someone_elses_model(tmp_path, photos):
    open_folder(tmp_path).write("model/model.onnx", b"mine")
    assert_refused(coalray("run", photos, "--out", tmp_path), "is not a run folder")


def test_weights_that_cannot_be_downloaded_are_an_immediate_error(tmp_path):
    nowhere = {"HF_ENDPOINT": f"http://127.0.0.1:{free_port()}", "HF_HUB_OFFLINE": "0"}
    result = coalray("fetch", HF_HUB_CACHE=str(tmp_path), **nowhere)
    assert result.returncode == 2
    assert "Downloading" in result.stdout
    assert "--set weights=FOLDER" in result.stderr


def test_serving_off_loopback_needs_a_key(overfitted):
    assert_refused(coalray("serve", overfitted[0], "--host", "0.0.0.0"), "COALRAY_API_KEY")


def test_help_imports_nothing_heavy():
    code = (
        "import sys, coalray.cli.main; print({'torch', 'ray', 'numpy', 'boto3'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_check_prints_one_json_document_and_changes_nothing(tmp_path):
    draw_demo(open_folder(tmp_path), photos=15)
    (tmp_path / "images/belt-0003.jpg").write_bytes(b"")
    before = open_folder(tmp_path).files()
    report = json.loads(coalray("check", tmp_path, "--json").stdout)
    assert (report["images"], sum(report["splits"].values()), report["negatives"]) == (14, 14, 1)
    assert set(report["boxes"]) == {"bag", "coal", "gangue", "iron", "wood"}
    assert [(p["file"], p["kind"]) for p in report["problems"]] == [
        ("images/belt-0003.jpg", "bad-photo")
    ]
    assert open_folder(tmp_path).files() == before


def test_check_draws_the_labels_and_says_that_no_belt_is_clear(tmp_path):
    draw_demo(open_folder(tmp_path / "set"), photos=8)
    command = "check", tmp_path / "set", "--sheet", tmp_path / "labels.jpg"
    said = coalray(*command).stdout
    assert "All are 320x240" in said and "false alarms on one will be unmeasured" in said
    assert Image.open(tmp_path / "labels.jpg").size == (4 * 404 + 4, 2 * 304 + 4)
    assert_refused(coalray(*command), "exists")


def test_predict_writes_pictures_and_replies_and_names_what_it_cannot_read(overfitted, tmp_path):
    folder = shutil.copytree(overfitted[1], tmp_path / "photos")
    (folder / "empty.png").touch()
    for _ in "first", "again, with the results inside the photos' folder":
        result = coalray("predict", overfitted[0], folder, "--out", folder / "found")
        assert (result.returncode, result.stderr) == (0, "Left out empty.png: the file is empty.\n")
    replies = json.loads((folder / "found/predictions.json").read_text())
    assert list(replies) == open_folder(folder / "found/annotated").files()
    assert list(replies) == [f"images/belt-000{n}.jpg" for n in range(4)]
    assert "coal" in [item["class"] for item in replies["images/belt-0000.jpg"]["predictions"]]


def test_predict_never_writes_among_the_users_files(overfitted, photos):
    assert_refused(coalray("predict", overfitted[0], photos, "--out", photos), "other files")


def test_thresholds_chosen_by_misses_go_into_a_new_model_and_are_used(overfitted, tmp_path):
    model, photo = overfitted[0], (overfitted[1] / "images/belt-0000.jpg").read_bytes()
    result = coalray("thresholds", model, "--miss", "coal=95%", "--out", tmp_path)
    assert "at most 95% of coal is missed, with 90% certainty" in result.stdout
    old, new = Detector.load(model), Detector.load(tmp_path)
    assert new.card.thresholds["coal"] > old.card.thresholds["coal"]
    new.card.thresholds["coal"] = 1
    assert {p.label for p in old.detect(photo).predictions} - {
        p.label for p in new.detect(photo).predictions
    } == {"coal"}
    assert_refused(coalray("thresholds", model, "--out", tmp_path), "already holds files")


@pytest.mark.parametrize(
    "miss, cause", [("coal=5%", "too few"), ("coal=5", "such as iron=5%"), ("cole=5%", "no class")]
)
def test_a_miss_rate_that_cannot_be_promised_is_refused(overfitted, miss, cause):
    assert_refused(coalray("thresholds", overfitted[0], "--miss", miss), cause)
