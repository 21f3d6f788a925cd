"""Data augmentation for a belt seen from above: rotation, flips, zoom, shift, light and mosaics."""
