"""The commands that use a trained model, or manage a run's models."""
