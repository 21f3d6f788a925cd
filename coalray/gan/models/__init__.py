"""The generator architectures."""
