"""The stages on Ray Train, Tune and Data, and the cluster that they and serving run on."""
