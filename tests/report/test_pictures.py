import json
import re
import shutil

from lxml import etree

from coalray.data.demo import LABELS
from tests.processes import coalray

AWKWARD = "_<b>$\\nonsense$ 铁"


def test_evaluate_draws_its_mistakes_and_class_names_stay_text(overfitted, tmp_path):
    model, photos = overfitted
    labels = shutil.copytree(photos, tmp_path / "photos") / LABELS
    labels.write_text(labels.read_text().replace('"coal"', json.dumps(AWKWARD)))
    out = tmp_path / "out"
    result = coalray("evaluate", model, tmp_path / "photos", "--out", out, "--json")
    assert (result.returncode, result.stderr) == (0, "")
    scores = json.loads(result.stdout)
    assert scores == json.loads((out / "evaluation.json").read_text())
    renamed = scores["per_class"][AWKWARD]
    assert scores["confusion"][AWKWARD]["taken_for"] == {"coal": renamed["objects"]}
    assert f"{AWKWARD}: AP50 0.00" in etree.parse(out / "curves.svg").getroot().itertext()
    assert AWKWARD in etree.parse(out / "confusion.svg").getroot().itertext()
    assert (out / "misses.jpg").exists()

    assert re.search(r"coal +0 +n/a +n/a", coalray("evaluate", model, tmp_path / "photos").stdout)
    assert coalray("evaluate", model, photos, "--out", out).returncode == 0
    assert not (out / "misses.jpg").exists()
