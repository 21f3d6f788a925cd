import pytest

from coalray.data.survey import survey
from coalray.detector.model import Detector
from coalray.store.address import open_folder


@pytest.fixture(scope="session")
def detector(overfitted):
    return Detector.load(overfitted[0])


@pytest.fixture(scope="session")
def photo(overfitted):
    """Its bytes, and its objects."""
    data = survey(open_folder(overfitted[1]))
    return data.read(data.photos[0]), data.photos[0].objects
