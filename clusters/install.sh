#!/usr/bin/env bash
# The image's contents: install.sh FOLDER [TORCH_INDEX]
# jobs/job.yaml is left out, so that a cluster with none mounted cannot train the demo.
set -euo pipefail
source=$(cd "$(dirname "$0")/.." && pwd)
target=$1

python3 -m venv "$target/venv"
pip=("$target/venv/bin/pip" install --quiet --no-cache-dir)
if [[ -n ${2:-} ]]; then
  "${pip[@]}" --index-url "$2" 'torch<2.15' torchvision
fi

# pip builds inside the folder that it is given, and the source may be read-only.
build=$(mktemp -d)
trap 'rm -rf "$build"' EXIT
cp -r "$source"/{coalray,pyproject.toml,README.md} "$build"
"${pip[@]}" --constraint "$source/constraints.txt" "$build"
if [[ -n ${ONNXRUNTIME:-} ]]; then
  # Every build of ONNX Runtime installs the same files, so two cannot stand side by side.
  "$target/venv/bin/pip" uninstall --quiet --yes onnxruntime
  "${pip[@]}" "$ONNXRUNTIME"
fi

mkdir -p "$target/jobs"
install -m 755 "$source"/jobs/*.py "$target/jobs"
install -m 644 "$source/jobs/blendmask.yaml" "$target/jobs"
for preset in cpu gpu paper; do
  HF_HUB_CACHE=$target/weights "$target/venv/bin/coalray" fetch --preset "$preset"
done
chmod -R a+rX "$target/weights"
