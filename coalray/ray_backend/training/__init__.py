"""Training on Ray Train: the driver's queue of jobs, its trainers, and their workers."""
