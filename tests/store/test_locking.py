"""Two commands on one run folder, and a store that comes and goes."""

import http.server
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from coalray.errors import UserError
from coalray.store import lease, s3
from coalray.store.address import open_folder
from coalray.store.folder import StorageError
from coalray.store.layout import LOCK
from coalray.store.locking import lock
from tests.processes import background


@pytest.fixture(autouse=True)
def quick_lease(monkeypatch):
    monkeypatch.setattr(lease, "BEAT_SECONDS", 0.1)
    monkeypatch.setattr(lease, "SILENCE_SECONDS", 1.5)


@pytest.fixture(params=["disk", "bucket"])
def folder(request, tmp_path):
    return (
        open_folder(tmp_path if request.param == "disk" else request.getfixturevalue("bucket"))
        / "run"
    )


def test_of_many_commands_at_once_only_one_gets_in(folder):
    refused, start = threading.Semaphore(0), threading.Barrier(6)

    def command(_):
        start.wait()
        try:
            with lock(folder, print):
                return all(refused.acquire(timeout=10) for _ in range(5))
        except UserError as error:
            refused.release()
            return str(error)

    results = list(ThreadPoolExecutor(6).map(command, range(6)))
    assert results.count(True) == 1
    assert results.count(f"Another command is working in {folder}. Wait for it, or stop it.") == 5
    with lock(folder, pytest.fail):  # and it leaves nothing to wait for
        pass


def test_a_killed_command_never_blocks_the_next(folder):
    code = f"""
from coalray.store.address import open_folder
from coalray.store.locking import lock
with lock(open_folder("{folder}"), print):
    print(flush=True), input()"""
    with background(
        sys.executable, "-c", code, stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as dead:
        dead.stdout.readline()
        dead.send_signal(signal.SIGKILL)
        dead.wait()
    assert folder.has(LOCK)
    with lock(folder, print), pytest.raises(UserError), lock(folder, print):
        pass


def test_a_command_whose_folder_was_taken_over_stops(bucket):
    folder = open_folder(bucket)
    code = f"""
import signal, time
from coalray.cli.main import exit_on_error
from coalray.store.layout import LOCK
from coalray.store.address import open_folder
from coalray.store.locking import lock
signal.signal(signal.SIGINT, signal.SIG_IGN)
with exit_on_error(), lock((folder := open_folder("{folder}")), print):
    folder.write(LOCK, b"another's")
    for _ in range(200):
        time.sleep(0.1)"""
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, check=False)
    assert (result.returncode, result.stderr[:32]) == (1, b"Error: Another command took over")
    assert folder.read(LOCK) == b"another's"


@pytest.mark.parametrize(
    "replies, outcome",
    [([503, "cut", 500, 200], b"whole"), ([403, 403], "AccessDenied"), ([507], "store is full")],
)
def test_passing_faults_are_retried_and_others_are_not(monkeypatch, replies, outcome):
    class Store(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            reply = replies.pop(0)
            body = (
                b"whole" if reply in (200, "cut") else b"<Error><Code>AccessDenied</Code></Error>"
            )
            self.send_response(200 if reply == "cut" else reply)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body[:2] if reply == "cut" else body)

    with http.server.HTTPServer(("127.0.0.1", 0), Store) as store:
        threading.Thread(target=store.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{store.server_port}")
        monkeypatch.setattr(s3, "client", s3.client.__wrapped__)
        if isinstance(outcome, bytes):
            assert s3.S3Folder("plant", "").read("a") == outcome
        else:
            with pytest.raises(StorageError, match=outcome):
                s3.S3Folder("plant", "").read("a")
        store.shutdown()
    assert replies == []


def test_credentials_in_an_address_are_refused_and_not_repeated():
    with pytest.raises(UserError) as refusal:
        open_folder("s3://key:se/cret@plant/run")
    assert "cret" not in str(refusal.value) and "key:" not in str(refusal.value)
