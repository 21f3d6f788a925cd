import json
import tarfile
from pathlib import Path

import pytest


@pytest.fixture(params=sorted(Path(__file__).parent.glob("format-*.tar.xz")), ids=lambda p: p.name)
def commands(request, tmp_path, monkeypatch):
    """Unpack what a release stored into the working folder, and return its commands."""
    with tarfile.open(request.param) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    return json.loads(Path("commands.json").read_text())
