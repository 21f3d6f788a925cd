"""A run's numbered models: keeping them, choosing the live one, and cleaning up after them."""
