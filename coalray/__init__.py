"""coalray: from a few labelled belt photos to a served foreign-object detector."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from coalray.inference.detector import Detector

# `sample` is left out, so that `from coalray import *` works on an install without torch.
__all__ = ["Detector", "__version__"]
__version__ = "0.1.0"

# ONNX Runtime reports to its maker from the moment it is imported, so this cannot wait until it is
# used. A plant's network is no place for that.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")


def __getattr__(name: str) -> Any:
    """Import on first use, so that `coalray --help` need not wait for ONNX Runtime or torch."""
    if name == "Detector":
        from coalray.inference.detector import Detector

        return Detector
    if name == "sample":
        # With an import statement, every module that reads the version would depend on torch.
        return import_module("coalray.gan.sampling").sample
    raise AttributeError(f"module 'coalray' has no attribute {name!r}")
