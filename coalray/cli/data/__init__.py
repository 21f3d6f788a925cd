"""The commands that make, check and export images and their labels."""
