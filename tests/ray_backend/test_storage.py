"""Ray's own state in a bucket, under the least policy that docs/storage.md gives."""

import pickle

import pytest
from pyarrow.fs import FileSelector, FileType, copy_files

from coalray.ray_backend.storage import ray_storage
from coalray.store import s3
from coalray.store.address import open_folder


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
