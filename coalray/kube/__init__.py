"""Jobs and the served model on Kubernetes, for a namespace that has the chart."""
