from types import SimpleNamespace

import numpy as np

from coalray.data.splits.near_duplicates import find_near_duplicates


def test_copies_are_found_among_too_many_photos_to_compare_each_pair():
    random = np.random.default_rng(0)
    originals = random.integers(2, 254, (6000, 256))
    copies = originals[:200] + random.integers(-2, 3, (200, 256))
    photos = [SimpleNamespace(path="a", thumbnail=row) for row in [*originals, *copies]]
    assert sorted(find_near_duplicates(photos)) == [(n, 6000 + n) for n in range(200)]
