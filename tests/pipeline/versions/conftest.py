import shutil

import pytest

from coalray.data.demo import draw_demo
from coalray.store.address import open_folder
from tests.backend import LocalBackend, command


@pytest.fixture(scope="session")
def first_week(tmp_path_factory):
    """A folder with `photos`, and a `run` whose live model has learnt them fairly well."""
    work = tmp_path_factory.mktemp("first-week")
    draw_demo(open_folder(work / "photos"), photos=100)
    options = "--real-only", "--preset", "smoke", "--set", "detector.steps=300", "--seed", 3
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("coalray.ray_backend.backend.RayBackend", lambda *_: LocalBackend())
        command("train-detector", work / "photos", "--out", work / "run", *options)
    return work


@pytest.fixture
def retrain(first_week, tmp_path, monkeypatch, local_backend):
    """Work in a copy of the first week's folder, and return a function that trains again."""
    monkeypatch.chdir(shutil.copytree(first_week, tmp_path / "work"))

    def retrain(*arguments, out="run"):
        local_backend.trained.clear()
        return command("train-detector", "photos", *arguments, "--out", out, "--real-only")

    return retrain
