"""What a run shows of itself: the live dashboard."""
