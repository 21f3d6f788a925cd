import json

from tests.data.scenes import GOOD, picture, voc, write
from tests.processes import coalray


def make(folder, files):
    for name, content in files.items():
        write(folder / name, content)
    return folder


def test_check_takes_several_folders_and_the_data_settings(tmp_path):
    first = make(tmp_path / "first", GOOD | {"IMG_1.HEIC": b"x"})
    labels = voc([("锚杆", (1, 1, 9, 9))]).encode("gbk")
    second = make(tmp_path / "second", {"a.jpg": picture(), "a.xml": labels})
    result = coalray("check", first, second, "--set", "data.encoding=gbk")
    assert result.returncode == 0, result.stderr
    assert "锚杆" in result.stdout and "4 of 5 files are used" in result.stdout
    assert "IMG_1.HEIC: HEIC pictures are not read" in result.stdout


def test_what_the_consoles_code_page_lacks_is_escaped(tmp_path):
    make(tmp_path, {"a.jpg": picture(), "a.xml": voc([("锚杆🪵é", (1, 1, 9, 9))])})
    assert r"\u951a\u6746" in coalray("check", tmp_path, PYTHONIOENCODING="ascii").stdout
    document = json.loads(coalray("check", tmp_path, "--json", PYTHONIOENCODING="ascii").stdout)
    assert document["boxes"] == {"锚杆🪵é": 1}


def test_check_says_what_the_detector_will_see_and_that_no_held_out_belt_is_clear(tmp_path):
    files = {"train/clear.jpg": picture(seed=3), "train/clear.xml": voc([])}
    for seed, split in enumerate(["train", "val"]):
        files[f"{split}/a.jpg"] = picture(seed=seed)
        files[f"{split}/a.xml"] = voc([("bolt", (1, 1, 9, 9))])
    settings = "--set", "detector.keep_shape=false", "--set", "detector.head=anchors"
    said = coalray("check", make(tmp_path, files), *settings).stdout
    assert "The detector sees a photo at 228x228, in one pass." in said
    assert "No held-out photo shows a clear belt" in said
