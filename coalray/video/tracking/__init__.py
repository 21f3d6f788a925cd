"""Follows objects from frame to frame, so that each raises one alarm."""
