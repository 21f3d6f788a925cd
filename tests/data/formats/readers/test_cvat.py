import pytest

from coalray.errors import UserError
from tests.data.scenes import boxes, picture, read

BOX = 'xtl="8" ytl="5" xbr="40" ybr="25"'
SHAPES = {
    "box": f'<box label="wood" {BOX}/>',
    "turned box": '<box label="wood" xtl="14" ytl="-1" xbr="34" ybr="31" rotation="90.00"/>',
    "polygon": '<polygon label="wood" points="8,5;40,5;40,25"/>',
    "ellipse": '<ellipse label="wood" cx="24" cy="15" rx="16" ry="10"/>',
    "mask": '<mask label="wood" rle="3, 637" left="8" top="5" width="32" height="20"/>',
}


@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
def test_every_shape_with_an_area(tmp_path, shape):
    image = f'<image name="a.jpg" width="80" height="50"><tag label="dusty"/>{shape}</image>'
    text = f"<annotations>{image}</annotations>"
    data = read(tmp_path, {"images/a.jpg": picture(), "annotations.xml": text})
    assert (data.format, data.problems) == ("CVAT", [])
    assert boxes(data.photos[0]) == [("wood", (8, 5, 40, 25))]


def test_a_projects_subsets_are_splits_and_may_share_names(tmp_path):
    images = "".join(
        f'<image name="a.jpg" subset="{subset}"><box label="{label}" {BOX}/></image>'
        for subset, label in [("Train", "wood"), ("Validation", "iron")]
    )
    files = {"images/Train/a.jpg": picture(), "images/Validation/a.jpg": picture(1)}
    data = read(tmp_path, files | {"annotations.xml": f"<annotations>{images}</annotations>"})
    assert [(p.split, p.labels) for p in data.photos] == [("train", ["wood"]), ("val", ["iron"])]


def test_a_track_labels_the_frames_in_which_it_is_inside(tmp_path):
    shapes = f'<box frame="0" outside="0" {BOX}/><box frame="1" outside="1" {BOX}/>'
    files = {f"images/frame_{n:06d}.PNG": picture(n) for n in range(3)}
    text = f'<annotations><track id="0" label="wood">{shapes}</track></annotations>'
    data = read(tmp_path, files | {"annotations.xml": text})
    assert [photo.labels for photo in data.photos] == [["wood"], [], []]


def test_a_videos_subset_is_its_split(tmp_path):
    track = f'<track label="wood"><box frame="0" {BOX}/></track>'
    text = f"<annotations><meta><task><subset>Test</subset></task></meta>{track}</annotations>"
    data = read(tmp_path, {"images/frame_000000.PNG": picture(), "annotations.xml": text})
    assert data.given_splits == {"test"}


def test_a_project_of_several_videos_is_refused_with_the_format_to_choose(tmp_path):
    tracks = "".join(
        f'<track label="wood" task_id="{n}"><box frame="{n}" {BOX}/></track>' for n in range(2)
    )
    files = {f"images/frame_{n:06d}.PNG": picture(n) for n in range(2)}
    with pytest.raises(UserError, match="CVAT for images"):
        read(tmp_path, files | {"annotations.xml": f"<annotations>{tracks}</annotations>"})
