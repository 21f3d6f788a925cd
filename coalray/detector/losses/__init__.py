"""The losses that train a detector, each with its label assignment."""
