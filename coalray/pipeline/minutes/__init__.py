"""Dividing the time of `--minutes` between the stages, and between the jobs of each."""
