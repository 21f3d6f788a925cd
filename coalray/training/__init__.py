"""The loop, checkpoints and distributed helpers that all training shares. It uses no Ray."""
