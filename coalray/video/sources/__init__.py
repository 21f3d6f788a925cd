"""Reads frames from a video file, a folder of pictures or a camera."""
