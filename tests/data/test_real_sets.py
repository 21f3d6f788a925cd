"""The public sets of docs/benchmarks.md, as they lie in the folder that REAL_DATA names."""

import os

import pytest

from coalray.data.index import index_dataset
from coalray.store.address import open_folder

COUNTS = {
    "ore-belt": (1929, {"armature": 1757, "other": 77, "wood": 287}),
    "waste-belt": (125, {"brick": 213, "concrete": 84, "rubber": 76, "wood": 194}),
    "steel-six": (357, 784),
    "coal-gangue": (167, {"coal": 96, "gangue": 71}),
    "as-saved/ore-csv": (12, {"armature": 14, "other": 1}),
    # A 27th bottle lies wholly above its photo.
    "as-saved/bolts-yolo": (6, {"Bolt": 70, "Bottle": 26, "Washer": 109}),
    "as-saved/waste-labelme-embedded": (1, {"brick": 3, "concrete": 1, "wood": 1}),
}


@pytest.mark.slow
@pytest.mark.optional
@pytest.mark.parametrize("name", COUNTS)
def test_a_real_set_reads_as_it_lies(name):
    root = os.environ.get("REAL_DATA")
    if not root:
        pytest.skip("REAL_DATA is not set")
    photos, objects = COUNTS[name]
    summary = index_dataset(open_folder(root) / name).summary()
    found = summary.boxes or summary.categories
    assert summary.images == photos
    if isinstance(objects, int):
        assert sum(found.values()) == objects
    else:
        assert found == objects
