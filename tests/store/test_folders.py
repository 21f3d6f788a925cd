import pickle

import pytest

from coalray.store.address import open_folder
from coalray.store.folder import StorageError


@pytest.fixture(params=["local", "s3"])
def folder(request, tmp_path):
    return open_folder(tmp_path if request.param == "local" else request.getfixturevalue("bucket"))


def test_disks_and_buckets_behave_alike(folder):
    run = pickle.loads(pickle.dumps(folder / "run"))
    assert (run.files(), run.has("a")) == ([], False)
    with pytest.raises(FileNotFoundError):
        run.read("a")
    for name in "run/a b/煤.txt", "run/ab", "run-2/other":
        folder.write(name, name.encode())
    assert run.files() == ["a b/煤.txt", "ab"]
    assert (run / "a b").read("煤.txt") == "run/a b/煤.txt".encode()
    assert (run.has("ab"), run.has("a"), run.has("a b")) == (True, False, False)
    assert (run.stamp("ab"), run.stamp("a")) == (run.scan().stamps["ab"], None)
    run.remove("ab")
    run.check_writable()
    assert run.files() == ["a b/煤.txt"]
    run.clear()
    assert folder.files() == ["run-2/other"]


def test_a_failed_write_leaves_the_old_file_whole(tmp_path, monkeypatch):
    def full_disk(_):
        raise OSError(28, "No space left on device")

    folder = open_folder(tmp_path)
    folder.write("a", b"old")
    monkeypatch.setattr("os.fsync", full_disk)
    with pytest.raises(StorageError, match="No space left"):
        folder.write("a", b"new")
    assert (folder.files(), folder.read("a")) == (["a"], b"old")


def test_links_are_followed_but_not_in_circles(tmp_path):
    open_folder(tmp_path).write("photos/a.jpg", b"")
    (tmp_path / "set").mkdir()
    (tmp_path / "set/train").symlink_to(tmp_path / "photos")
    (tmp_path / "photos/back").symlink_to(tmp_path / "set")
    assert open_folder(tmp_path / "set").files() == ["train/a.jpg"]


def test_a_missing_bucket_is_named(minio):
    with pytest.raises(StorageError, match="the bucket 'absent' does not exist"):
        open_folder("s3://absent/run")


def test_a_stamp_changes_with_its_file_only(folder):
    folder.write("a", b"old")
    folder.write("b/c", b"old")
    before = folder.scan().stamps
    folder.write("a", b"newer")
    after = folder.scan().stamps
    assert list(after) == ["a", "b/c"]
    assert after["a"] != before["a"] and after["b/c"] == before["b/c"]


def test_sizes_are_the_same_on_a_disk_and_in_a_bucket(tmp_path, bucket):
    for folder in open_folder(tmp_path), open_folder(bucket):
        folder.write("a/b", b"four")
        folder.write("c", b"")
        assert folder.sizes() == {"a/b": 4, "c": 0}
