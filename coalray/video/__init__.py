"""Video to alarms. Needs neither Ray nor torch."""
