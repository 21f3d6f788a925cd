import pytest

from coalray.errors import UserError
from coalray.store.address import open_folder
from coalray.training.downloads import fetch_weights


def test_a_local_folder_replaces_the_download(tmp_path):
    with pytest.raises(UserError, match=r"has no resnet18/model\.safetensors"):
        fetch_weights("resnet18", str(tmp_path), pytest.fail)
    open_folder(tmp_path).write("resnet18/model.safetensors", b"weights")
    assert fetch_weights("resnet18", str(tmp_path), pytest.fail) == b"weights"
