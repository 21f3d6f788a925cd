"""The HTTP endpoint on Ray Serve, and video to alarms."""
