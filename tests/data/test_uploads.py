import pytest

from coalray.data.index import index_dataset
from coalray.kube.uploads import upload_data
from coalray.store.address import open_folder
from tests.data.scenes import picture, read, yolo

HEADER = "file\tclass\tx1\ty1\tx2\ty2\n"
LABELS = {
    "tables": {
        "wood.tsv": HEADER + "a.jpg\twood\t1\t1\t9\t9\nb.jpg\twood\t1\t1\t9\t9",
        "iron.tsv": HEADER + "a.jpg\tiron\t5\t5\t20\t20",
    },
    "yolo": {"belt/a.txt": yolo(), "belt/b.txt": "", "_darknet.labels": "wood\niron"},
}


@pytest.mark.parametrize("labels", LABELS.values(), ids=LABELS)
def test_an_upload_holds_what_the_readers_used_and_reads_the_same(tmp_path, labels):
    used = labels | {"belt/a.jpg": picture(), "belt/b.jpg": picture(1), "eval.txt": "b.jpg"}
    unused = {"belt/new.jpg": picture(2), "salaries.csv": "name,pay", "passwords.yaml": "a: b"}
    data = read(tmp_path / "set", used | unused)
    uploaded = upload_data(data, open_folder(tmp_path / "bucket"))
    assert uploaded.files() == sorted(used)
    assert index_dataset(uploaded).photos == data.photos
