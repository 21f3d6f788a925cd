from tests.data.scenes import kinds, picture, read, voc


def test_spellings_of_a_class_are_one_class(tmp_path):
    names = ["wood", "Wood", "wood ", "wood", "\uff57ood"]
    objects = [(name, (n, n, 30, 30)) for n, name in enumerate(names)]
    data = read(tmp_path, {"a.jpg": picture(), "a.xml": voc(objects)})
    assert (data.summary().boxes, kinds(data)) == ({"wood": 5}, ["class-spelling"] * 3)
