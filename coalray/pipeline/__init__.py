"""The stages on Ray Train and Ray Data, their placement, and the run folder."""
