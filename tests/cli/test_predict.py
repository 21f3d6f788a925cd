import json

import pytest

from coalray.store.address import open_folder
from tests.data.scenes import picture, saved, write
from tests.processes import coalray


@pytest.fixture
def photos(tmp_path):
    for name in "a.jpg", "b.jfif":
        write(tmp_path / "photos" / name, saved(picture(), "JPEG"))
    return tmp_path / "photos"


def test_every_file_is_predicted_on_or_counted(overfitted, photos, tmp_path):
    write(photos / "IMG_0.HEIC", b"x")
    write(photos / "notes.txt", "x")
    result = coalray("predict", overfitted[0], photos, "--out", tmp_path / "out")
    assert list(json.loads((tmp_path / "out/predictions.json").read_text())) == ["a.jpg", "b.jfif"]
    assert "IMG_0.HEIC: HEIC pictures are not read" in result.stderr
    assert "Left out files that are not photos: 1 (notes.txt)." in result.stdout


@pytest.mark.parametrize("theirs", [{}, [{"bbox": [1]}], {"a.jpg": {"predictions": []}}])
def test_another_tools_results_are_never_replaced(overfitted, photos, tmp_path, theirs):
    write(tmp_path / "out/predictions.json", theirs)
    result = coalray("predict", overfitted[0], photos, "--out", tmp_path / "out")
    assert result.returncode == 2 and "already holds other files" in result.stderr
    assert json.loads((tmp_path / "out/predictions.json").read_text()) == theirs


def test_a_users_picture_among_our_results_is_never_replaced(overfitted, photos, tmp_path):
    out = open_folder(tmp_path / "out")
    assert coalray("predict", overfitted[0], photos / "b.jfif", "--out", out.path).returncode == 0
    out.write("annotated/a.jpg", b"mine")
    result = coalray("predict", overfitted[0], photos, "--out", out.path)
    assert "which coalray did not draw" in result.stderr
    assert out.read("annotated/a.jpg") == b"mine"
