"""The commands that raise, list and judge alarms."""
