"""What a run shows of itself: the live dashboard, and pictures of an evaluation."""
