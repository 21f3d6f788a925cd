"""Presents a run: its stored results, its HTML report and the live dashboard."""
