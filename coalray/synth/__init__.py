"""Generated objects to labelled images."""
