"""Store the smallest possible runs with one release, for later releases to open.

    python tests/releases/make.py tests/releases/format-N.tar.xz

Run it with the release installed. It uses only documented commands and drawn photos.
"""

import hashlib
import json
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

from PIL import Image

SETTINGS = """
generator:
  {resolution: 8, latent: 4, mapping_layers: 1, max_width: 4, final_width: 4, dsam: [8],
   start_resolution: 8, steps: 4, batch: 4, min_examples: 4}
quality: {reviews: 1, samples: 48}
sweep: {trials: 3, steps: 6}
synth: {images: 2}
detector:
  {growth: 1, dense_layers: [1, 1, 1, 1], extra_widths: [4, 4, 4], fusion_widths: [2, 2, 2],
   size: 64, steps: 4, batch: 2}
compare: {seeds: 1}
"""
OPTIONS = ["--preset", "smoke", "--config", "settings.yaml"]
COMMANDS = {
    "run": ["run", "photos", "--out", "run", *OPTIONS],
    "compare": ["compare", "photos", "--out", "run", *OPTIONS],
    "sweep": ["sweep", "photos", "--out", "sweep", *OPTIONS],
    "half": [
        *("run", "photos", "--out", "half", *OPTIONS),
        *("--set", "generator.steps=300", "--set", "detector.steps=300"),
        *("--set", "cluster.checkpoint_seconds=0.5"),
    ],
    "timed": ["train-detector", "photos", "--out", "timed", "--real-only", "--minutes", "1"],
}
COALRAY = [sys.executable, "-m", "coalray"]


def draw_photos(work):
    """Sixteen demo photos at a quarter of their size, each with one piece of wood labelled."""
    subprocess.run([*COALRAY, "demo", "demo", "--photos", "60"], cwd=work, check=True)
    document = json.loads((work / "demo/annotations.json").read_text())
    (wood,) = (kind for kind in document["categories"] if kind["name"] == "wood")
    objects = {a["image_id"]: a for a in document["annotations"] if a["category_id"] == wood["id"]}
    images = [image for image in document["images"] if image["id"] in objects][:16]
    (work / "photos").mkdir()
    for image in images:
        picture = Image.open(work / "demo" / image["file_name"]).reduce(4).quantize(16)
        image.update(file_name=f"{image['id']}.png", width=picture.width, height=picture.height)
        picture.convert("RGB").save(work / "photos" / image["file_name"])
    annotations = [objects[image["id"]] for image in images]
    for annotation in annotations:
        annotation["bbox"] = [value / 4 for value in annotation["bbox"]]
        annotation["segmentation"] = [[value / 4 for value in annotation["segmentation"][0]]]
    labels = {"categories": [wood], "images": images, "annotations": annotations}
    (work / "photos/annotations.json").write_text(json.dumps(labels))


def stop_half_way(work):
    """Stop the run as soon as its generator and its detector each have a checkpoint."""
    with subprocess.Popen([*COALRAY, *COMMANDS["half"]], cwd=work) as process:
        while len({path.parent for path in work.glob("half/*/*/*/checkpoints/0*")}) < 2:
            assert process.poll() is None
            time.sleep(0.05)
        process.terminate()


def shrink(work):
    """Make the sample sheets thumbnails, and drop what no later command reads."""
    for path in work.glob("*/**/manifest.json"):
        text = path.read_text()
        for name, checksum in json.loads(text)["files"].items():
            if name.endswith((".png", ".jpg")):
                Image.open(path.with_name(name)).reduce(16).save(path.with_name(name))
                new = hashlib.sha256(path.with_name(name).read_bytes()).hexdigest()
                text = text.replace(checksum, new)
        path.write_text(text)
    for path in work.glob("*/**/sheets/*.jpg"):
        Image.open(path).reduce(16).save(path)
    for pattern in "*/report.html", "run/**/checkpoints/*", "sweep/**/checkpoints/*":
        for path in work.glob(pattern):
            path.unlink()


def pack(work, archive):
    kept = ["commands.json", "settings.yaml", "timed.yaml", "predicted/predictions.json"]
    with tarfile.open(archive, "w:xz") as tar:
        for name in *kept, "photos", "run", "sweep", "half", "timed":
            tar.add(work / name, name, filter=lambda i: i.replace(uname="", gname="", deep=False))


def main(archive):
    with tempfile.TemporaryDirectory(prefix="coalray-") as folder:
        work = Path(folder)
        draw_photos(work)
        (work / "settings.yaml").write_text(SETTINGS)
        (work / "timed.yaml").write_text(SETTINGS.replace("size: 64, steps: 4", "size: 64"))
        COMMANDS["timed"] += ["--preset", "smoke", "--config", "timed.yaml"]
        predict = ["predict", "run", "photos", "--out", "predicted", "--confidence", "0.001"]
        for command in *(COMMANDS[name] for name in COMMANDS if name != "half"), predict:
            subprocess.run([*COALRAY, *command], cwd=work, check=True)
        stop_half_way(work)
        (work / "commands.json").write_text(json.dumps(COMMANDS, indent=1))
        shrink(work)
        pack(work, archive)


if __name__ == "__main__":
    main(sys.argv[1])
