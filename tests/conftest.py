import os
import re
import shutil
import subprocess
import uuid

import boto3
import pytest
from botocore.exceptions import ClientError
from playwright.sync_api import expect, sync_playwright

from benchmarks.harness.datasets import draw_one_class
from coalray.config.overrides import resolve
from coalray.data.demo import draw_demo
from coalray.data.index import index_dataset
from coalray.data.ingest import ingest
from coalray.data.shards import Shards
from coalray.inference.detector import Detector
from coalray.store.address import open_folder
from tests.processes import CHECKOUT, free_port, wait_for_http

# No test may reach the user's cluster, their cloud account or the network.
for name in [name for name in os.environ if name.startswith(("AWS_", "RAY_ADDRESS", "COALRAY_"))]:
    del os.environ[name]
os.environ.update(
    AWS_EC2_METADATA_DISABLED="true",
    AWS_CONFIG_FILE=os.devnull,
    KUBECONFIG=os.devnull,
    AWS_ACCESS_KEY_ID="test-user",
    AWS_SECRET_ACCESS_KEY=uuid.uuid4().hex,
    AWS_ENDPOINT_URL=f"http://127.0.0.1:{free_port()}",
    HF_HUB_OFFLINE="1",
    RAY_USAGE_STATS_ENABLED="0",
    RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
    RAY_AUTH_TOKEN=uuid.uuid4().hex,
)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and os.environ.get("CI") and not item.get_closest_marker("optional"):
        report.outcome, report.longrepr = "failed", f"Skipped in CI: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    if not shutil.which("minio"):
        pytest.skip("minio is not on PATH; `make setup` installs it where there is a conda")
    endpoint = os.environ["AWS_ENDPOINT_URL"]
    command = ["minio", "server", tmp_path_factory.mktemp("minio"), "--address", endpoint[7:]]
    environment = os.environ | {
        "MINIO_UPDATE": "off",
        "MINIO_BROWSER": "off",
        "MINIO_ROOT_USER": os.environ["AWS_ACCESS_KEY_ID"],
        "MINIO_ROOT_PASSWORD": os.environ["AWS_SECRET_ACCESS_KEY"],
    }
    with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL) as server:
        try:
            wait_for_http(f"{endpoint}/minio/health/cluster", server)
            yield
        finally:
            server.kill()


@pytest.fixture
def bucket(minio):
    """The address of a new, empty bucket."""
    from coalray.store.s3 import client

    name = f"test-{uuid.uuid4().hex[:8]}"
    client().create_bucket(Bucket=name)
    return f"s3://{name}"


@pytest.fixture
def role(bucket):
    """The environment of someone who has only the documented policy, on BUCKET/coalray."""
    name = bucket.removeprefix("s3://")
    (policy,) = re.findall(r"```json\n(.*?)```", (CHECKOUT / "docs/storage.md").read_text(), re.S)
    tokens = boto3.Session().client("sts", region_name="us-east-1")
    keys = tokens.assume_role(
        RoleArn="arn:minio:iam:::role/unused",
        RoleSessionName="test",
        Policy=policy.replace("BUCKET", name).replace("PREFIX", "coalray"),
    )["Credentials"]
    limited = boto3.Session(keys["AccessKeyId"], keys["SecretAccessKey"], keys["SessionToken"])
    with pytest.raises(ClientError, match="403"):
        limited.client("s3").head_bucket(Bucket=name)
    return {
        "AWS_ACCESS_KEY_ID": keys["AccessKeyId"],
        "AWS_SECRET_ACCESS_KEY": keys["SecretAccessKey"],
        "AWS_SESSION_TOKEN": keys["SessionToken"],
    }


@pytest.fixture(scope="module")
def browser():
    """Chromium. Playwright holds the thread's event loop, so this cannot last for the session."""
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
    with sync_playwright() as playwright:
        expect.set_options(timeout=30_000)
        yield playwright.chromium.launch(executable_path=chromium, args=quiet)


@pytest.fixture(scope="session")
def smoke():
    return resolve("smoke")


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """The path of a demo set just large enough for six generators."""
    path = tmp_path_factory.mktemp("demo")
    draw_demo(open_folder(path), photos=60)
    return path


@pytest.fixture(scope="session")
def one_class(tmp_path_factory):
    """The path of a set that gives a single generator, of wood."""
    draw_one_class(path := tmp_path_factory.mktemp("one-class"))
    return path


@pytest.fixture(scope="session")
def demo_index(demo):
    return index_dataset(open_folder(demo))


@pytest.fixture(scope="session")
def demo_shards(demo_index, tmp_path_factory):
    folder = open_folder(tmp_path_factory.mktemp("shards"))
    ingest(demo_index, folder)
    return Shards(folder)


@pytest.fixture(scope="session")
def overfitted(tmp_path_factory):
    """A small TMRC-SSD fitted to four photos: (its model folder, the photos' folder)."""
    from tests.detector.overfit import overfit

    return overfit(tmp_path_factory.mktemp("overfitted"))


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if {"overfitted", "kubernetes", "bare_kubernetes"} & set(item.fixturenames):
            item.add_marker(pytest.mark.slow)
    items.sort(key=lambda item: not item.get_closest_marker("ray"))  # the longest first


@pytest.fixture(scope="session")
def detector(overfitted):
    return Detector.load(overfitted[0])


@pytest.fixture(scope="session")
def photo(overfitted):
    """Its bytes, and its objects."""
    data = index_dataset(open_folder(overfitted[1]))
    return data.read(data.photos[0]), data.photos[0].objects


@pytest.fixture
def local_backend(monkeypatch):
    """The backend that commands in this process use in place of Ray."""
    from tests.backend import LocalBackend

    backend = LocalBackend()
    monkeypatch.setattr("coalray.ray_backend.backend.RayBackend", lambda *_: backend)
    return backend
