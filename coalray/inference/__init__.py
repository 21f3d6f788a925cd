"""Detecting objects with a finished model. Nothing here imports torch or Ray."""
