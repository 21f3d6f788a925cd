import pytest

from coalray.store.folder import StorageError
from coalray.store.s3 import S3Folder
from tests.store.stand_in import error, store_that_answers


@pytest.mark.parametrize(
    "listed, raised",
    [
        ("", FileNotFoundError),
        ("<Contents><Key>run/a</Key><ETag>1</ETag></Contents>", StorageError),
    ],
)
def test_a_listing_tells_an_absent_file_from_a_forbidden_one(monkeypatch, listed, raised):
    listing = f"<ListBucketResult>{listed}</ListBucketResult>"
    replies = [(403, error("AccessDenied")), (200, listing)]
    with store_that_answers(monkeypatch, replies), pytest.raises(raised):
        S3Folder("plant", "run").read("a")
