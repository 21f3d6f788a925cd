"""Ray's own state in a bucket, under the least policy that docs/storage.md gives."""

import pickle
import re

import boto3
import pytest
from botocore.exceptions import ClientError
from pyarrow.fs import FileSelector, FileType, copy_files

from coalray.ray_backend.storage import ray_storage
from coalray.store import s3
from coalray.store.address import open_folder
from tests.processes import CHECKOUT, coalray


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


def test_rays_filesystem_copies_lists_and_deletes_within_the_prefix(
    bucket, role, monkeypatch, tmp_path
):
    for name, value in role.items():
        monkeypatch.setenv(name, value)
    limited = s3.client.__wrapped__()
    monkeypatch.setattr(s3, "client", lambda *_: limited)
    folder, local = open_folder(f"{bucket}/coalray/scratch"), open_folder(tmp_path)
    arguments = pickle.loads(pickle.dumps(ray_storage(folder)))
    filesystem, path = arguments["storage_filesystem"], arguments["storage_path"]
    local.write("up/a", b"one")
    local.write("up/b/c", b"two")

    filesystem.create_dir(path)
    copy_files(str(tmp_path / "up"), path, destination_filesystem=filesystem)
    assert folder.files() == ["a", "b/c"]
    listed = {one.base_name: one.type for one in filesystem.get_file_info(FileSelector(path))}
    assert listed == {"a": FileType.File, "b": FileType.Directory}
    (tmp_path / "down").mkdir()
    copy_files(path, str(tmp_path / "down"), source_filesystem=filesystem)
    assert (local.read("down/a"), local.read("down/b/c")) == (b"one", b"two")

    filesystem.delete_dir(f"{path}/b")
    filesystem.delete_file(f"{path}/a")
    assert filesystem.get_file_info(path).type == FileType.NotFound
    with pytest.raises(FileNotFoundError):
        filesystem.open_input_stream(f"{path}/a")


@pytest.mark.ray
@pytest.mark.parametrize("command", [["train-generators"], ["sweep", "--trials", 3]])
def test_a_role_that_is_limited_to_a_prefix_can_train_and_sweep(bucket, role, one_class, command):
    out = f"{bucket}/coalray/run"
    result = coalray(*command, one_class, "--out", out, "--preset", "smoke", **role)
    assert result.returncode == 0, result.stderr
    assert "Traceback" not in result.stderr
    assert any(name.endswith(".safetensors") for name in open_folder(out).files())
