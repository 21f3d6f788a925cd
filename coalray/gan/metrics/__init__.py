"""Measures of generated images: FID, KID, diversity and memorisation."""
