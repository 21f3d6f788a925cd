"""Training one image generator for each class, and measuring its quality."""
