"""The commands that train, and those that prepare or follow a training."""
