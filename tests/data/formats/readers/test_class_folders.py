from tests.data.scenes import picture, read


def test_class_folders(tmp_path):
    names = ["train/coal/1.jpg", "train/gangue/1.jpg", "val/coal/1.jpg"]
    summary = read(tmp_path, {name: picture(n) for n, name in enumerate(names)}).summary()
    assert (summary.format, summary.boxes) == ("class folders", {})
    assert summary.by_split == {"train": {"coal": 1, "gangue": 1}, "val": {"coal": 1}, "test": {}}
