"""Training a detector, and exporting it to a model folder."""
