import errno
import os

import pytest

from coalray.errors import UserError
from tests.data.scenes import GOOD, kinds, picture, read, voc

REASONS = {
    ".DS_Store": "hidden",
    "day/Thumbs.db": "hidden",
    "IMG_1.HEIC": "unread-format",
    "b.gif": "unread-format",
    "more.tar.gz": "archive",
    "belt.mp4": "video",
    "masks/good.png": "mask",
    "new.jpg": "unlabelled",
    "broken.jpg": "bad-photo",
    "broken.xml": "bad-photo",
    "gone.xml": "missing-photo",
    "notes.docx": "other",
}


def test_every_file_is_used_or_counted_under_a_reason(tmp_path):
    files = {name: voc() if name.endswith(".xml") else b"x" for name in REASONS}
    data = read(tmp_path, GOOD | files)
    summary = data.summary()
    assert {file: group.reason for group in summary.left_out for file in group.files} == REASONS
    assert (data.findings.used, summary.files) == (set(GOOD), len(GOOD) + len(REASONS))
    assert "Left out pictures in a format that is not read: 2 (IMG_1.HEIC and 1 more)." in (
        data.notices()
    )


def test_a_folder_that_cannot_be_opened_is_a_problem(tmp_path, monkeypatch):
    def scandir(path, real=os.scandir):
        # Permissions would not stop a test that runs as root.
        if str(path).endswith("day2"):
            raise PermissionError(errno.EACCES, "Permission denied", path)
        return real(path)

    monkeypatch.setattr(os, "scandir", scandir)
    data = read(tmp_path, GOOD | {"day2/a.jpg": picture(), "day2/a.xml": voc()})
    assert [(p.file, p.kind) for p in data.problems] == [("day2", "unreadable")]


def test_a_link_to_nothing_is_a_problem(tmp_path):
    (tmp_path / "day2").symlink_to(tmp_path / "unplugged")
    assert kinds(read(tmp_path, GOOD)) == ["unreadable"]


@pytest.mark.parametrize("name, advice", [("export.zip", "Unpack it"), ("a.heic", "Convert it")])
def test_a_folder_with_nothing_to_read_says_why(tmp_path, name, advice):
    with pytest.raises(UserError, match=advice):
        read(tmp_path, {name: b"x"})
    with pytest.raises(UserError, match=advice):
        read(tmp_path / name, {})


def test_a_class_may_be_called_mask(tmp_path):
    data = read(tmp_path, {"mask/1.png": picture(), "glove/1.png": picture(1)})
    assert data.classes == ["glove", "mask"]


def test_a_films_segments_are_no_masks(tmp_path):
    files = {"seg1/1.jpg": picture(), "night/1.jpg": picture(1)}
    files |= {f"xml/{name[:-3]}xml": voc() for name in files}
    data = read(tmp_path, files)
    assert (len(data.photos), data.problems) == (2, [])
