import json

import pytest

from coalray.errors import UserError
from tests.data.scenes import labelme, picture, read


def test_undecodable_text_says_to_save_as_utf8(tmp_path):
    text = json.dumps(labelme([("дерево", (1, 1, 9, 9))]), ensure_ascii=False)
    with pytest.raises(UserError, match=r"a\.json: .*Save it as UTF-8"):
        read(tmp_path, {"belt/a.jpg": picture(), "belt/a.json": text.encode("cp1251")})
