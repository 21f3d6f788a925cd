import pytest

from coalray.pipeline.doctor.storage import MARKER, check_storage
from coalray.store.address import open_folder
from coalray.store.folder import StorageError
from coalray.store.s3 import S3Folder


@pytest.fixture
def probe(bucket):
    folder = open_folder(bucket) / "probe"
    folder.write(MARKER, b"")
    return folder


def test_a_sound_store_passes_and_keeps_nothing(probe):
    assert check_storage(probe).status == "ok"
    assert probe.files() == [MARKER]


def test_a_store_that_ignores_conditions_fails(probe, monkeypatch):
    put = S3Folder.put
    monkeypatch.setattr(S3Folder, "put", lambda self, name, data, **_: put(self, name, data))
    finding = check_storage(probe)
    assert finding.status == "failed" and "ignores the conditions" in finding.detail


def test_a_missing_right_is_named(probe, monkeypatch):
    def refuse(*_):
        raise StorageError("the store answered AccessDenied")

    monkeypatch.setattr(S3Folder, "remove", refuse)
    finding = check_storage(probe)
    assert finding.status == "failed" and "AccessDenied" in finding.detail


def test_a_folder_without_the_drivers_marker_is_not_shared(tmp_path):
    finding = check_storage(open_folder(tmp_path))
    assert finding.status == "failed" and "does not share" in finding.detail
