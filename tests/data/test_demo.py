import pytest

from coalray.data.demo import draw_demo
from coalray.errors import UserError
from coalray.store.address import open_folder


def test_the_demo_is_never_drawn_over_a_users_files(tmp_path):
    (tmp_path / "annotations.json").write_text("{}")
    with pytest.raises(UserError, match="already holds other files"):
        draw_demo(open_folder(tmp_path))
    assert (tmp_path / "annotations.json").read_text() == "{}"
