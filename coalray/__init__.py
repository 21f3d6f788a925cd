"""coalray: from a few labelled belt photos to a served foreign-object detector."""

import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from coalray.inference.detector import Detector

__all__ = ["Detector", "__version__"]
__version__ = "0.1.0"

# ONNX Runtime reports to its maker from the moment it is imported, so this cannot wait until it is
# used. A plant's network is no place for that.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")


def __getattr__(name: str) -> "type[Detector]":
    """Import `Detector` on first use, so that `coalray --help` need not wait for ONNX Runtime."""
    if name != "Detector":
        raise AttributeError(f"module 'coalray' has no attribute {name!r}")
    from coalray.inference.detector import Detector

    return Detector
