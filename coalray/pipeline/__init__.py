"""What a command does, and in which order. Nothing here imports Ray."""
