import os
from pathlib import Path

from PIL import Image

from coalray.data.detections import Detection, Detections
from coalray.data.formats.outputs import find_outputs
from coalray.store.address import open_folder
from coalray.video.history.evidence import Evidence


def test_evidence_keeps_to_its_cap_across_starts_and_spares_other_files(tmp_path):
    (tmp_path / "mine.jpg").write_bytes(bytes(50_000))
    picture = Image.effect_noise((64, 64), 50).convert("RGB")
    alarm = Detection(x=9, y=9, width=9, height=9, confidence=1, label="iron", class_id=0)
    found = Detections(image={"width": 64, "height": 64}, predictions=[alarm])
    saved = [Evidence(tmp_path, 30_000).save(f"{n:012x}", picture, alarm, found) for n in range(6)]
    ours = {str(path) for path in tmp_path.rglob("alarm-*")}
    kept = len(ours) // 3
    assert 1 < kept < 6 and ours == {path for paths in saved[-kept:] for path in paths}
    assert sum(map(os.path.getsize, ours)) <= 30_000 and (tmp_path / "mine.jpg").exists()
    assert Detections.model_validate_json(Path(saved[-1].boxes).read_bytes()) == found
    pictures = [name for name in open_folder(tmp_path).files() if name.endswith(".jpg")]
    assert find_outputs(open_folder(tmp_path), pictures) == set(pictures) - {"mine.jpg"}
