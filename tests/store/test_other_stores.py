"""Stores that implement less of S3 than AWS and MinIO do."""

import ssl
import subprocess

import pytest

from coalray.store import s3
from coalray.store.folder import StorageError
from coalray.store.locking import lock
from tests.store.stand_in import error, store_that_answers


@pytest.fixture
def tls(tmp_path, monkeypatch):
    command = """openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out certificate.pem
        -subj /CN=store -addext subjectAltName=IP:127.0.0.1"""
    subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "certificate.pem", tmp_path / "key.pem")
    monkeypatch.setenv("AWS_CA_BUNDLE", str(tmp_path / "certificate.pem"))
    return context


def test_an_upload_over_https_has_no_checksum_trailer(monkeypatch, tls):
    with store_that_answers(monkeypatch, [(200, "")], tls) as requests:
        s3.S3Folder("plant", "run").write("a", b"whole")
    (headers,) = requests
    assert "X-Amz-Trailer" not in headers and "Content-Encoding" not in headers
    assert headers["Content-Length"] == "5"


@pytest.mark.parametrize(
    "variable, value",
    [
        ("AWS_ENDPOINT_URL", "https://s3.eu-central-1.amazonaws.com"),
        ("AWS_REQUEST_CHECKSUM_CALCULATION", "when_supported"),
    ],
)
def test_checksums_stay_on_aws_and_where_the_user_asks_for_them(monkeypatch, variable, value):
    monkeypatch.setenv(variable, value)
    store = s3.client.__wrapped__()  # Making a client sends nothing.
    assert store.meta.config.request_checksum_calculation == "when_supported"


def test_a_store_without_conditional_writes_is_asked_once_and_named(monkeypatch):
    replies = [(404, error("NoSuchKey")), (501, error("NotImplemented"))]
    with (
        store_that_answers(monkeypatch, replies) as requests,
        pytest.raises(StorageError, match="has no conditional writes"),
        lock(s3.S3Folder("plant", "run"), print),
    ):
        pass
    assert [headers["If-None-Match"] for headers in requests] == [None, "*"]
