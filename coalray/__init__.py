"""coalray: from a few labelled belt photos to a served foreign-object detector."""

import os

__version__ = "0.1.0"

# ONNX Runtime reports to its maker from the moment it is imported, so this cannot wait until it is
# used. A plant's network is no place for that.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
