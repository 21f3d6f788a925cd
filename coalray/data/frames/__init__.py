"""Frames of film in training: clear and unlabelled ones, and how to recognise their film."""
