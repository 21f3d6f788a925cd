"""Data augmentation for photos of a belt: rotation, flips, zoom, shift, light and mosaics."""
