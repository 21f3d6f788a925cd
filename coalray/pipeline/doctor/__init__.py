"""The checks that `coalray doctor` runs on one machine. They need no Ray, dataset or download."""
