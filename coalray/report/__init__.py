"""What a run shows of itself: its results, its report and the live dashboard."""
