"""Turns video into alarms. It needs neither Ray nor torch."""
