"""The entry point for `serve run serve/config.yaml` and `serve run serve.app:app model=MODEL`."""

from coalray.serving.deployment import application as app

__all__ = ["app"]
